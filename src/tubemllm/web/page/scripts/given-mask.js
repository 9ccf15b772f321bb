// Another tool's mask: its breaks, the model's verdict, and its refinement.

import { call, sendAbout, warningsOf } from "./api.js";
import { Mask } from "./mask.js";
import { exchange, stage } from "./messages.js";
import { action, changed, currentSheet } from "./state.js";

const VERDICT_PROMPT = "Is this mask good?";
const UNREFINABLE = ["mask_empty", "mask_does_not_fit"];

export const addMaskFile = action(async (file) => {
  const sheet = currentSheet();
  const read = await sendAbout(sheet.study, "read-mask", { method: "POST", body: file }).catch(
    ({ message }) => {
      throw new Error(`“${file.name}” was not added. ${message}`);
    },
  );
  const { mask: encoded, warnings } = await read.json();
  const earlier = sheet.masks.findLast((mask) => mask.origin === "given");
  const mask = sheet.add(await Mask.decode(sheet, encoded, { name: file.name, origin: "given" }));
  if (earlier) [sheet.first, sheet.second] = [earlier, mask];
  sheet.show(mask);
  changed({ view: "faults", tab: "ask", isMaskHidden: false });
  await exchange(sheet.study, `Check ${mask.name}`, async () => {
    const verdict = await call(sheet, "ask", { prompt: VERDICT_PROMPT, masks: [encoded] });
    const texts = [verdict.text, ...new Set([{ warnings }, verdict].flatMap(warningsOf))];
    const isUnfit = verdict.warnings.some((code) => UNREFINABLE.includes(code));
    if (!sheet.isGradable || isUnfit) return { texts };
    const refined = await sheet.addDrawing(await call(sheet, "refine", { mask: encoded }), mask);
    const stages = [
      stage("Before", mask, "faults"),
      stage("After refinement", refined, "faults"),
      stage("Changes", refined, "changes"),
    ];
    return { texts, stages };
  });
});
