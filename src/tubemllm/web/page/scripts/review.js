// A cohort's review: the list, and a verdict on each image. The address holds the filters and the
// place, so that both last through a reload and a correction.

import { meanings, send, withJson } from "./api.js";
import { question } from "./dialog.js";
import { $, all, element } from "./dom.js";

const FILTERS = {
  review: ["Any verdict"],
  status: ["Any status"],
  warning: ["With or without warnings", "With any warning"],
  outlying: ["Outlying or not", "With any outlying value"],
};
const STEPS = { ArrowDown: 1, ArrowRight: 1, j: 1, ArrowUp: -1, ArrowLeft: -1, k: -1 };
const BEHIND = 50; // rows above the place that is returned to
const AHEAD = 10; // rows below the chosen one, before more are fetched

const address = new URLSearchParams(location.search);
const fetchJson = async (path, options) => (await send(`review${path}`, options)).json();
const number = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });
let [rows, place, skipped, hasMore, lastReason, tableProblem] = [[], 0, 0, true, "", ""];
let queue = Promise.resolve();

/** Keys come faster than answers, so each action waits for the one before it. */
function inTurn(act) {
  queue = queue.then(act).then(
    () => say(tableProblem),
    (error) => say(error.message),
  );
}

function say(message) {
  $("error").hidden = !message;
  $("error-text").textContent = message;
}

async function showOverview() {
  const { name, rows: total, counts, reasons, table_problem } = await fetchJson("");
  const count = (text, n) => `${text} (${n.toLocaleString("en")})`;
  $("file-name").textContent = name;
  const done = (total - counts.review.undecided).toLocaleString("en");
  $("file-facts").textContent = `${done} of ${total.toLocaleString("en")} reviewed`;
  for (const [filter, [every, any]] of Object.entries(FILTERS)) {
    const chosen = address.get(filter) ?? "";
    const found = { ...(chosen && chosen !== "any" && { [chosen]: 0 }), ...counts[filter] };
    const options = Object.entries(found).map(([value, n]) => new Option(count(value, n), value));
    const select = $("filters").elements[filter];
    select.replaceChildren(
      new Option(every, ""),
      ...(any ? [new Option(any, "any")] : []),
      ...options,
    );
    select.value = chosen;
  }
  $("reasons").replaceChildren(...reasons.map((reason) => new Option(reason)));
  tableProblem = table_problem && `${table_problem} Your decisions are kept, and are added later.`;
}

const titleOf = ({ input, frame }) => (frame ? `${input}, frame ${frame}` : input);

function option(row, index) {
  const { status, values, warnings, outlying, review } = row;
  const facts = [
    status === "ok" && "quality" in values ? `quality ${values.quality.toFixed(2)}` : status,
    warnings.length && "warning",
    outlying.length && "outlying",
  ];
  return element(
    "div",
    { id: `row-${index}`, role: "option", onclick: () => inTurn(() => choose(index)) },
    element("bdi", {}, titleOf(row).split(/[/\\]/).slice(-2).join("/")),
    element(
      "small",
      {},
      facts.filter(Boolean).join(" · "),
      review && element("b", { className: review }, ` · ${review}`),
    ),
  );
}

async function fetchMore() {
  if (!hasMore) return;
  const more = await fetchJson(`/rows?${address}&after=${rows.at(-1)?.number ?? skipped - 1}`);
  $("rows").append(...more.map((row, index) => option(row, rows.length + index)));
  rows.push(...more);
  hasMore = more.length > 0;
}

function showValues({ values, corrected_values: corrected, outlying }) {
  const cell = (value) => element("td", {}, value === undefined ? "–" : number(value));
  const line = (name) =>
    element(
      "tr",
      { className: outlying.includes(name) ? "outlying" : "" },
      element("th", { scope: "row" }, name, outlying.includes(name) && " (outlying)"),
      cell(values[name]),
      corrected && cell(corrected[name]),
    );
  const heads = ["", "Model", "Corrected"].map((text) => element("th", {}, text));
  $("row-values").replaceChildren(
    corrected ? element("tr", {}, ...heads) : "",
    ...Object.keys({ ...values, ...corrected }).map(line),
  );
}

async function choose(index) {
  if (index + AHEAD >= rows.length) await fetchMore();
  place = Math.max(0, Math.min(index, rows.length - 1));
  const row = rows[place];
  $("verdict").hidden = !row;
  $("overlay").hidden = !row?.has_result;
  $("no-overlay").hidden = Boolean(row?.has_result);
  $("no-overlay").textContent = row
    ? "This image has no result."
    : "No image passes these filters.";
  if (!row) return;
  address.set("at", row.number);
  history.replaceState(null, "", `?${address}`);
  for (const each of all("#rows [aria-selected]")) each.ariaSelected = null;
  $(`row-${place}`).ariaSelected = true;
  $(`row-${place}`).scrollIntoView({ block: "nearest" });
  $("rows").setAttribute("aria-activedescendant", `row-${place}`);
  $("row-name").textContent = titleOf(row);
  const verdict = [row.review, row.review_reason].filter(Boolean).join(": ");
  const notes = [row.listed, row.reason && `${row.status}: ${row.reason}`];
  notes.push(...row.warnings.map((code) => meanings[code]));
  $("row-notes").replaceChildren(
    element("p", { className: row.review }, verdict),
    ...notes.filter(Boolean).map((text) => element("p", { className: "small" }, text)),
  );
  showValues(row);
  $("accept").disabled = $("correct").disabled = !row.has_result;
  $("undecide").disabled = !["accepted", "excluded"].includes(row.review);
  if (!row.has_result) return;
  // The next verdict waits for this picture, so that it is never given on the one before.
  $("overlay").src = `api/review/rows/${row.number}/overlay.jpeg`;
  await $("overlay")
    .decode()
    .catch(() => {
      throw new Error(
        "This overlay cannot be shown. Is “tubemllm serve” running, and is it in OUT?",
      );
    });
}

async function list(at = -1) {
  [rows, hasMore, skipped] = [[], true, Math.max(0, at - BEHIND)];
  $("from-top").hidden = !skipped;
  $("rows").replaceChildren();
  do await fetchMore();
  while (hasMore && rows.at(-1).number < at);
  await choose(rows.findIndex((row) => row.number >= at));
}

async function decide(verdict, reason = "") {
  const path = `/rows/${rows[place].number}/verdict`;
  rows[place] = await fetchJson(path, withJson({ verdict, reason }));
  $(`row-${place}`).replaceWith(option(rows[place], place));
  await Promise.all([showOverview(), choose(verdict ? place + 1 : place)]);
}

async function exclude() {
  const reason = await question("Why is this image excluded?", "Exclude", lastReason);
  if (reason !== null) await decide("excluded", (lastReason = reason));
}

$("from-top").onclick = () => inTurn(() => list());
$("accept").onclick = () => inTurn(() => decide("accepted"));
$("undecide").onclick = () => inTurn(() => decide(""));
$("exclude").onclick = () => inTurn(exclude);
$("correct").onclick = () => inTurn(() => location.assign(`index.html?${address}`));
$("rows").onscrollend = ({ target }) => {
  if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight) inTurn(fetchMore);
};
$("filters").onsubmit = (event) => event.preventDefault();
$("filters").onchange = ({ target }) => {
  address.set(target.name, target.value);
  $("rows").focus();
  inTurn(() => list());
};

addEventListener("keydown", (event) => {
  const isElsewhere = $("question").open || event.target.matches("input, select");
  if (isElsewhere || event.ctrlKey || event.metaKey || event.altKey) return;
  const button = all("[data-key]").find(({ dataset }) => dataset.key === event.key.toLowerCase());
  if (event.key in STEPS) inTurn(() => choose(place + STEPS[event.key]));
  // A key that is held down must not accept a whole cohort.
  else if (button && rows.length && !event.repeat) button.click();
  else return;
  event.preventDefault();
});

$("filters").elements.text.value = address.get("text") ?? "";
$("rows").focus();
inTurn(() => Promise.all([showOverview(), list(Number(address.get("at") ?? -1))]));
