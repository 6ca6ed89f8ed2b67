// The first view: what is wrong, and where the application's time went. Each leads to its graph.
import { amount, percent } from "./amounts.js";
import { Charges } from "./charges.js";
import { isNarrowed, shownSeries } from "./choice.js";
import { addName, fillWeight } from "./columns.js";
import { add, element } from "./dom.js";
import { showHeap } from "./heap.js";
import { nameParts } from "./labels.js";
import { allSeries, types } from "./profile.js";
import { showRequests } from "./requests.js";
import { chosenEntries } from "./scene.js";
import { addLink, addSection, addTable } from "./sections.js";
import { data, frames } from "./stacks.js";
import { linkTo, remembered } from "./state.js";
import { selecting } from "./table.js";
import { showStatus } from "./tooltip.js";

/**
 * What src/report/findings.c writes. It is of the whole profile, whatever is chosen.
 * @typedef {object} Findings
 * @property {Problem[]} [problems] the worst first
 * @property {string[]} [checked] the subjects of the rules that could be applied
 * @property {string[]} [not_checked]
 * @property {string[]} [notes]
 * @property {import("./requests.js").Route[]} [routes]
 * @property {import("./requests.js").Target[]} [calls]
 * @property {import("./heap.js").HeapFindings} [heap]
 */

/** @typedef {{title: string, text: string} & Record<"event" | "method" | "type" | "next", string | null>} Problem */

const OWN_ROWS = 10;
const OUTSIDE_ROWS = 3;

/** What is outside the application gets rows from this share on. */
const OUTSIDE_SHARE = 0.1;

/** Undoes all that narrows the profile. */
const WHOLE_PROFILE = { from: "", to: "", thread: "", route: "", focus: "", zoom: "" };

/**
 * @param {HTMLElement} list
 * @param {Problem} problem
 */
function addProblem(list, { title, text, event, method, type, next }) {
  const item = add(list, "li", "", "problem");
  const series = allSeries.find((each) => each.event === event) ?? allSeries[0];
  const search = method ?? (series.event === event ? type : null) ?? "";
  const picture = { view: "flame", event: series.event, search, regex: "", mine: "" };
  addLink(item, title, { ...WHOLE_PROFILE, ...picture });
  item.append(`: ${text}`);
  if (next) add(add(item, "p", "Next: ", "quiet"), "code", next);
}

function showProblems() {
  const { problems = [], checked = [], not_checked: unchecked = [], notes = [] } = data.findings;
  if (!problems.length && !checked.length) return;
  const section = addSection("problems", "Problems", isNarrowed() ? "of the whole profile" : "");
  const list = add(section, "ul", "", "findings");
  for (const problem of problems) addProblem(list, problem);
  if (!problems.length) add(section, "p", "None was found.");
  for (const note of notes) add(section, "p", note);
  const checks = add(section, "details", "", "quiet");
  add(
    checks,
    "summary",
    `${checked.length} of ${checked.length + unchecked.length} checks could be made`,
  );
  add(checks, "p", `Checked: ${checked.join(", ")}`);
  if (unchecked.length) add(checks, "p", `Not checked: ${unchecked.join(", ")}`);
}

/**
 * @param {import("./charges.js").Charged} charged
 * @returns {string} such as "in Regex.Match"
 */
function describeCall({ weight, callee, calleeWeight }) {
  if (callee < 0) return "";
  const name =
    data.shades[frames[callee].shade].legend === "kernel" ? "the kernel" : frames[callee].name;
  const { type, method, parameters } = nameParts(name);
  const [holder, own] = [name.slice(type, Math.max(method - 1, 0)), name.slice(method, parameters)];
  const called = holder.replace(/<.*/, "") === own ? `new ${holder}` : name.slice(type, parameters);
  const call = types[callee] ? `for ${own}` : `in ${called}`;
  return calleeWeight > weight / 2 ? call : `partly ${call}`;
}

/**
 * @param {HTMLElement} section
 * @param {Charges} charges
 * @param {number[]} methods
 */
function addCharged(section, charges, methods) {
  /** @type {(charged: import("./charges.js").Charged, cell: HTMLElement) => void} */
  const fillName = ({ method }, cell) => {
    const { isLabel } = frames[method];
    // A label such as [GC] stands for many frames, and is in no stack but those of "My code".
    const link = addLink(cell, "", { ...selecting(method), search: "", mine: isLabel ? "1" : "" });
    addName(link, method);
  };
  /** @type {import("./sections.js").Field<import("./charges.js").Charged>[]} */
  const fields = [
    ["Share", "weight", ({ weight }, cell) => fillWeight(cell, weight, weight / charges.total)],
    ["Method", "name", fillName],
  ];
  const rows = methods.map((method) => charges.explain(method));
  if (rows.some(({ line }) => line)) fields.push(["Line", "line", ({ line }) => line]);
  if (rows.some(describeCall)) fields.push(["Call", "call minor", describeCall]);
  addTable(section, fields, rows);
}

const shownCharges = remembered(
  () => [chosenEntries()],
  () => new Charges(chosenEntries(), shownSeries().event === "wall"),
);

function showCharges() {
  const [charges, { unit, measure }] = [shownCharges(), shownSeries()];
  const [own, others] = [charges.ranked(true), charges.ranked(false)];
  const total = `${amount(charges.total, unit)} ${unit === "count" ? "" : "of "}${measure}`;
  const outside = others.reduce((sum, method) => sum + charges.weights[method], 0) / charges.total;
  const section = addSection("application", "Application methods", `in ${total}`);
  if (own.length) addCharged(section, charges, own.slice(0, OWN_ROWS));
  else add(section, "p", "No sample has a method of the application. --app says which those are.");
  if (charges.idle) {
    const share = percent(charges.idle / chosenEntries().total);
    add(
      section,
      "p",
      `Left out: ${amount(charges.idle, unit)} (${share}) in idle threads`,
      "quiet",
    );
  }
  if (outside >= OUTSIDE_SHARE) {
    const rest = addSection("outside", "Outside the application", percent(outside));
    addCharged(rest, charges, others.slice(0, own.length ? OUTSIDE_ROWS : OWN_ROWS));
  }
}

/** Its links hold the state, so it is made anew when any of that changes. */
const fillSummary = remembered(
  () => [linkTo({}), document.documentElement.dataset.theme],
  () => {
    element("summary").replaceChildren();
    if (data.findings.heap) return showHeap(data.findings.heap);
    showProblems();
    if (chosenEntries().total) showCharges();
    showRequests();
  },
);

export function showSummary() {
  fillSummary();
  element("empty").hidden = chosenEntries().total > 0 || element("summary").childElementCount > 0;
  showStatus(
    data.findings.heap
      ? "An object retains what only it keeps alive. Press ? for keys."
      : "A method is charged with the libraries that it calls. Press ? for keys.",
  );
}
