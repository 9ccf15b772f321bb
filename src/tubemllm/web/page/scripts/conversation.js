// Requests in words. The page sends what is on the screen, and the server does all the reading.

import { call, warningsOf } from "./api.js";
import { $, element, fill } from "./dom.js";
import { corrected } from "./facts.js";
import { exchange, stage } from "./messages.js";
import { changed, currentSheet, onChange, state } from "./state.js";

const RECALLED = 6; // earlier prompts, each of which the model reads again

function examples({ modality, attached }) {
  const ofImage =
    modality === "fundus"
      ? ["Only the veins", "Show the optic disc", "What is the AVR?"]
      : ["Is it connected?"];
  const ofMasks = [[], ["Refine this mask", "Is this mask good?"], ["Which mask is better?"]];
  return [...ofImage, "How many loops?", ...ofMasks[attached.length]];
}

async function request(sheet, prompt, before) {
  const { attached, topic } = sheet;
  const others = sheet.masks.filter((mask) => !attached.includes(mask));
  const trees = attached.filter((mask) => mask.structure === "vessels");
  return {
    prompt,
    before,
    shown: topic && ("AB"[attached.indexOf(topic)] ?? topic.structure),
    structures: attached.map((mask) => mask.structure),
    names: [...attached, ...others].map((mask) => (mask.origin === "model" ? "" : mask.name)),
    spacing: sheet.study.givenSpacing,
    is_edit: trees.length > 0 && trees.every((mask) => mask.isTheModels),
    ...(await corrected(sheet, trees.length === 1 && trees[0])),
    masks: await Promise.all(attached.map((mask) => mask.base64())),
  };
}

async function reply(sheet, prompt, before) {
  const { shown, attached } = sheet;
  const version = shown.facts;
  const answer = await call(sheet, "ask", await request(sheet, prompt, before));
  const { about, drawing } = answer;
  const given = (subject) => attached["AB".indexOf(subject.replace("refined ", ""))];
  const parent = about.filter((subject) => subject.startsWith("refined ")).map(given)[0];
  const isDrawn = drawing?.status === "ok" && drawing.components > 0;
  const drawn = isDrawn && (await sheet.addDrawing(drawing, parent));
  const isShown = shown.origin === "model" && shown.structure === about[0];
  const meant = drawn || (about.length === 1 && (isShown ? shown : given(about[0])));

  // The user may have moved on in the meantime, or be in the middle of a stroke.
  if (sheet.shown === shown && shown.facts === version && !state.isDrawing) {
    if (meant && sheet.masks.includes(meant)) sheet.show(meant);
    else if (about.length) sheet.topic = null;
  }
  const captions = [
    sheet.study.frame_count > 1 && `Frame ${sheet.frame}`,
    ...about.filter(given).map((subject) => `${subject.at(-1)}: ${given(subject).name}`),
    drawn && `Mask: ${drawn.name}`,
  ];
  const stages =
    drawn && parent
      ? [stage("Before", parent), stage("After", drawn), stage("Changes", drawn, "changes")]
      : [drawn && drawn !== shown && stage("Show", drawn)];
  return {
    texts: [answer.text, ...(answer.declined ? [] : warningsOf(answer))],
    caption: answer.declined ? "" : captions.filter(Boolean).join(" · "),
    stages: stages.filter(Boolean),
    prompt,
  };
}

let earlier = Promise.resolve();

function ask(prompt) {
  const sheet = currentSheet();
  // A request may be about the mask that the one before it is still drawing.
  const waitedFor = earlier;
  earlier = exchange(sheet.study, prompt, async () => {
    await waitedFor;
    const before = sheet.study.messages.flatMap((message) => message.prompt ?? []);
    return reply(sheet, prompt, before.slice(-RECALLED));
  });
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  const prompt = $("prompt").value.trim();
  $("prompt").value = "";
  if (prompt) ask(prompt);
};

$("attached-second").onchange = (event) => {
  const sheet = currentSheet();
  sheet.second = sheet.masks.find((mask) => mask.id === event.target.value) ?? null;
  if (sheet.topic?.origin !== "model" && !sheet.attached.includes(sheet.topic))
    sheet.show(sheet.first);
  changed();
};

onChange(() => {
  const sheet = currentSheet();
  $("send").disabled = !sheet?.own;
  const prompts = sheet?.isGradable ? examples(sheet) : [];
  fill($("examples"), prompts, () =>
    prompts.map((text) => element("button", { onclick: () => ask(text) }, text)),
  );
  $("attached").hidden = !sheet?.first;
  if (!sheet?.first) return;
  const others = sheet.masks.filter((mask) => mask !== sheet.first);
  $("attached-first").textContent = $("attached-first").title = sheet.first.name;
  fill($("attached-second"), [...others, ...others.map((mask) => mask.name)], () => [
    new Option("Compare with…", ""),
    ...others.map((mask) => new Option(`B: ${mask.name}`, mask.id)),
  ]);
  $("attached-second").value = sheet.second?.id ?? "";
});
