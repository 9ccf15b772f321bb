// The ways in for a file: a chooser, a drop, and the sample.

import { send } from "./api.js";
import { $ } from "./dom.js";
import { addMaskFile } from "./given-mask.js";
import { action, changed, currentSheet, state } from "./state.js";
import { openFile } from "./study.js";

$("open").onclick = $("choose").onclick = () => $("image-input").click();
$("add-mask").onclick = () => $("mask-input").click();
$("sample").onclick = action(async () => {
  await openFile(new File([await (await send("sample")).blob()], "retina.jpg"));
});

for (const [kind, take] of [
  ["image", openFile],
  ["mask", addMaskFile],
]) {
  const [input, zone] = [$(`${kind}-input`), $(`drop-${kind}`)];
  input.onchange = () => {
    if (input.files.length) take(input.files[0]);
    input.value = ""; // so that the same file can be chosen again
  };
  zone.ondragenter = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
}

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files") || state.study?.row) return;
  event.preventDefault();
  $("drop").hidden = false;
  $("drop-mask").hidden = !currentSheet()?.own;
});
$("drop").ondragleave = (event) => ($("drop").hidden = !event.relatedTarget);
$("drop").onpointermove = () => ($("drop").hidden = true); // the drag was called off

addEventListener("drop", (event) => {
  const files = event.dataTransfer.files;
  $("drop").hidden = true;
  event.target.classList.remove("over");
  if (!files.length) return;
  event.preventDefault();
  if (files.length > 1)
    changed({ error: new Error("Drop one file at a time: the image first, then its mask.") });
  else (event.target === $("drop-mask") ? addMaskFile : openFile)(files[0]);
});
