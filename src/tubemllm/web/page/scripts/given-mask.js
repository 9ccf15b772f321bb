// Another tool's mask: its breaks, the model's verdict, and its refinement.

import { call, sendAbout, warningsOf } from "./api.js";
import { element } from "./dom.js";
import { Mask } from "./mask.js";
import { choices, exchange, maskButton } from "./messages.js";
import { action, changed, currentSheet } from "./state.js";

const VERDICT_PROMPT = "Is this mask good?";
const UNREFINABLE = ["mask_empty", "mask_does_not_fit"];

export const addMaskFile = action(async (file) => {
  const sheet = currentSheet();
  const read = await sendAbout(sheet.study, "read-mask", { method: "POST", body: file });
  const { mask: encoded, warnings } = await read.json();
  const mask = sheet.add(await Mask.decode(sheet, encoded, { name: file.name, origin: "given" }));
  sheet.shown = mask;
  changed({ view: "faults", tab: "ask", isMaskHidden: false });
  await exchange(`Check ${file.name}`, async () => {
    const verdict = await call(sheet, "ask", { prompt: VERDICT_PROMPT, masks: [encoded] });
    const notes = [{ warnings }, verdict].flatMap(warningsOf);
    const said = [verdict.text, ...new Set(notes)].map((text) => element("p", {}, text));
    const isUnfit = verdict.warnings.some((code) => UNREFINABLE.includes(code));
    if (!sheet.isGradable || isUnfit) return said;
    const refined = await sheet.addDrawing(await call(sheet, "refine", { mask: encoded }), mask);
    const stages = [
      ["Before", mask, "faults"],
      ["After refinement", refined, "faults"],
      ["Changes", refined, "changes"],
    ];
    return [...said, choices(...stages.map((stage) => maskButton(...stage)))];
  });
});
