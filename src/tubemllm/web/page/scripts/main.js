// Each part attaches itself to the page as it loads.

import "./controls.js";
import "./conversation.js";
import "./downloads.js";
import "./files.js";
import "./flip.js";
import "./keys.js";
import "./mask-list.js";
import "./measurements.js";
import "./notice.js"; // last, since it shows what the others could not get
import { isCorrecting, startCorrecting } from "./correction.js";
import { startKeeping } from "./kept-list.js";

(isCorrecting ? startCorrecting : startKeeping)();
