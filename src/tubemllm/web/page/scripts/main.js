// Each part attaches itself to the page as it loads.

import "./controls.js";
import "./conversation.js";
import "./downloads.js";
import "./files.js";
import "./keys.js";
import "./mask-list.js";
import "./measurements.js";
import { changed } from "./state.js";

changed();
