// The edit of a structure that the user changes without a brush: by a swap, a click or a drag.

import { structures } from "./api.js";
import { Mask } from "./mask.js";

/** Gives the structure's one edited mask. A new one starts from what was measured. */
export async function editOf(sheet, structure, found) {
  const description = { name: structures[structure].title, origin: "model", structure };
  const { width, height } = sheet.study;
  const measured = found.masks[structure]
    ? await Mask.decode(sheet, found.masks[structure], description)
    : new Mask(sheet, new Uint8Array(width * height), description);
  return measured.editable();
}
