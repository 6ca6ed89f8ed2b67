// The keyboard, and the help that lists it.
import { shownSeries } from "./choice.js";
import { add, control, element } from "./dom.js";
import { graphMethod, moveInGraph, zoomIn, zoomOut, zoomToMatch } from "./graph.js";
import { hasOwnAndOthers, toggle, toggleTheme } from "./header.js";
import { moveRange, scaleRange } from "./heatmap.js";
import { allSeries } from "./profile.js";
import { zoomedBox } from "./scene.js";
import { frames } from "./stacks.js";
import { change, hasSummary, showsGraph, state, zoomKey } from "./state.js";
import { graphSelected, moveInTable, selecting, tableMethod } from "./table.js";
import { copyText } from "./tooltip.js";

const PAGE_STEP = 20;

const helpDialog = /** @type {HTMLDialogElement} */ (element("help"));

/** @returns {boolean} */
function inTable() {
  return state.view === "table";
}

/**
 * @param {(method: number) => void} act on the method that is pointed at, if any
 * @returns {() => void}
 */
function withMethod(act) {
  return () => {
    const method = inTable() ? tableMethod() : showsGraph() ? graphMethod() : -1;
    if (method >= 0) act(method);
  };
}

/** @param {number} which */
function chooseView(which) {
  const view = ["summary", "flame", "icicle", "inverted", "table"][which];
  if (which || hasSummary) change({ view });
}

/** @param {number} method */
function mergeCalls(method) {
  change({ focus: method.toString(36), [zoomKey()]: "", view: inTable() ? "flame" : state.view });
}

/** @param {number} which of left, right, up and down */
function move(which) {
  const [across, down] = [[-1, 1, 0, 0][which], [0, 0, -1, 1][which]];
  if (inTable()) moveInTable(down + across * PAGE_STEP);
  else moveInGraph(across, down);
}

/** @param {number} step */
function nextMatch(step) {
  if (inTable()) moveInTable(step);
  else if (showsGraph()) zoomToMatch(step);
}

function nextEvent() {
  change({ event: allSeries[(allSeries.indexOf(shownSeries()) + 1) % allSeries.length].event });
}

function undoOne() {
  if (showsGraph() && zoomedBox().parent) change({ [zoomKey()]: "" });
  else if (state.search) change({ search: "" });
  else if (state.focus && showsGraph()) change({ focus: "" });
  else if (state.from || state.to) change({ from: "", to: "" });
  else if (state.route) change({ route: "" });
  else change({ thread: "" });
}

function startSearch() {
  control("search").focus();
  control("search").select();
}

/**
 * Each action is told which of its keys was pressed.
 * @type {[keys: string[], help: string, action: (which: number) => void][]}
 */
const BINDINGS = [
  [["0", "1", "2", "3", "4"], "Summary, flame, icicle, inverted, methods", chooseView],
  [["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"], "Move among frames or rows", move],
  [
    ["Enter"],
    "Zoom to the frame; or graph the row",
    () => (inTable() ? graphSelected("flame") : zoomIn()),
  ],
  [["Backspace"], "Zoom out one level", () => showsGraph() && zoomOut()],
  [["f"], "Merge all calls of the method", withMethod(mergeCalls)],
  [["m"], "List its lines, callers and callees", withMethod((method) => change(selecting(method)))],
  [["c"], "Copy its name", withMethod((method) => copyText(frames[method].name))],
  [["a"], "My code: only the application's frames", () => hasOwnAndOthers && toggle("mine")],
  [["/"], "Search", startSearch],
  [["n", "N"], "Next or previous match, widest first", (which) => nextMatch(which ? -1 : 1)],
  [["e"], "Next event", nextEvent],
  [["t"], "Choose a thread", () => element("thread").focus()],
  [["[", "]"], "Move the time range", (which) => moveRange(which ? 1 : -1)],
  [["-", "+"], "Halve or double it", (which) => scaleRange(which ? 2 : 0.5)],
  [["Escape"], "Undo the zoom, search, merge, range, route or thread", undoOne],
  [["d"], "Light or dark", toggleTheme],
  [["?"], "This list", () => helpDialog.showModal()],
];

/**
 * @param {KeyboardEvent} event
 * @param {HTMLElement} field that has the focus, and takes most keys itself
 */
function onFieldKey(event, field) {
  if (event.key !== "Escape" && (event.key !== "Enter" || field.id !== "search")) return;
  event.preventDefault();
  field.blur();
  if (event.key === "Enter") nextMatch(inTable() ? 0 : 1);
  else if (field.id === "search") change({ search: "" });
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  if (helpDialog.open) return;
  if (target.matches("input, select")) return onFieldKey(event, target);
  // Some layouts need AltGr, which may count as Ctrl and Alt, for brackets.
  const isChord =
    (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isChord && (event.key !== "f" || event.altKey)) return;
  const key = isChord ? "/" : event.key;
  const binding = BINDINGS.find(([keys]) => keys.includes(key));
  if (!binding || (key === "Enter" && target.matches("button"))) return;
  // There, these scroll and follow links.
  if (state.view === "summary" && (key === "Enter" || key.startsWith("Arrow"))) return;
  event.preventDefault();
  // Enter is then for the frame or row, and not for the button that was last clicked.
  if (key.startsWith("Arrow")) target.blur();
  binding[2](binding[0].indexOf(key));
}

export function setUpKeys() {
  /** @type {Record<string, string>} */
  const caps = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };
  for (const [keys, help] of BINDINGS) {
    const term = add(element("keys"), "dt");
    for (const key of keys) add(term, "kbd", caps[key] ?? key);
    add(element("keys"), "dd", help);
  }
  document.addEventListener("keydown", onKey);
  element("ask").addEventListener("click", () => helpDialog.showModal());
  helpDialog.addEventListener("click", () => helpDialog.close());
}
