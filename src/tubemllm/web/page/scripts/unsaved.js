// Brush edits are never dropped without asking.

import { $ } from "./dom.js";
import { state } from "./state.js";

function unsavedMasks() {
  const sheets = [...(state.study?.sheets.values() ?? [])];
  return sheets.flatMap((sheet) => sheet.masks).filter((mask) => mask.isUnsaved);
}

function describe({ name, sheet }) {
  return `“${name}”${sheet.study.frame_count > 1 ? ` on frame ${sheet.frame}` : ""}`;
}

export async function mayDiscardEdits() {
  const masks = unsavedMasks();
  if (!masks.length) return true;
  const dialog = $("unsaved");
  $("unsaved-text").textContent = `You have not downloaded ${masks.map(describe).join(" and ")}.`;
  dialog.returnValue = "keep";
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  return dialog.returnValue === "discard";
}

addEventListener("beforeunload", (event) => unsavedMasks().length && event.preventDefault());
