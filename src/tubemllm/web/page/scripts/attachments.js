// Which masks go with a request. The page never reads the words: it offers the likeliest masks
// first, and others if the model declines those.

import { call } from "./api.js";

/** What "these two" means: the shown mask, and the one that it came from or led to. */
function counterpart({ shown, masks, own }) {
  const others = masks.filter((mask) => mask !== shown && mask.structure === shown.structure);
  const child = others.findLast((mask) => mask.parent === shown);
  return shown.parent ?? child ?? others.findLast((mask) => mask !== own) ?? others[0];
}

function offers(sheet) {
  const { shown, second, own } = sheet;
  if (second && second !== shown) return [[shown, second], [shown]];
  const other = counterpart(sheet);
  // With no mask the model speaks of its own, and says so.
  const singles =
    shown === own ? [[], [shown]] : shown.origin === "model" ? [[shown], []] : [[shown]];
  return other ? [...singles, [shown, other]] : singles;
}

/** Given one mask, the model answers a request for vessels by refining that mask. */
export function isRefinement({ answer, masks }) {
  return masks.length === 1 && answer.drawing?.structure === "vessels" && answer.value === null;
}

export async function askAbout(sheet, prompt) {
  let first;
  for (const masks of offers(sheet)) {
    const encoded = await Promise.all(masks.map((mask) => mask.base64()));
    const turn = { masks, answer: await call(sheet, "ask", { prompt, masks: encoded }) };
    const isMisread = isRefinement(turn) && masks[0].structure !== "vessels";
    if (!turn.answer.declined && !isMisread) return turn;
    first ??= turn;
  }
  return first;
}
