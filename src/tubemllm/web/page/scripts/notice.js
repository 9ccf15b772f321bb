// What has gone wrong. A failure to segment or measure is shown for as long as that is needed.

import { $, fill } from "./dom.js";
import { failedFact, retryFailures } from "./facts.js";
import { changed, currentSheet, onChange, state } from "./state.js";
import { segmentShown } from "./study.js";

let shown;

$("dismiss").onclick = () => {
  shown.isDismissed = true;
  changed();
};
$("retry").onclick = () => {
  currentSheet().masks.forEach(retryFailures);
  segmentShown();
};

onChange(() => {
  const [unmeasured, unsegmented] = [failedFact(), currentSheet()?.failure];
  shown = [state.error, unsegmented, unmeasured].find((error) => error && !error.isDismissed);
  $("error").hidden = !shown;
  $("retry").hidden = shown === state.error;
  $("dismiss").hidden = shown === unsegmented; // nothing can be done without the model's mask
  fill($("error-text"), [shown], () => [shown?.message]);
});
