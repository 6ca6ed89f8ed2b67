// What the user has chosen. It lives in the URL's fragment, so it can be sent, and Back undoes it.
import { allSeries } from "./profile.js";
import { data } from "./stacks.js";

/** There is none of a comparison of profiles, and stacks that were cut by --callers mislead it. */
export const hasSummary = Boolean(data.findings.heap) || (!data.isDiff && !data.isInverted);

const VIEWS = [...(hasSummary ? ["summary"] : []), "flame", "icicle", "inverted", "table"];

const DEFAULTS = {
  /** One of VIEWS. A page with no fragment at all opens on its summary. */
  view: data.isInverted ? "inverted" : "flame",
  event: allSeries[0].event,
  /** A thread or pool; "each" to put every stack under its thread. */
  thread: data.byThread ? "each" : "",
  route: "",
  /** Since the trace began; in seconds, unless they have a unit. */
  from: "",
  to: "",
  search: "",
  /** "1" if the search is a regular expression. */
  regex: "",
  /** "1" for the application's frames alone. */
  mine: "",
  /** "1" to show every frame on the way from a thread's start to the application. */
  roots: "",
  /** The method whose calls are merged into the root. Methods go by number, in base 36. */
  focus: "",
  /** The methods from the root to the box that fills the width, with dots between them. */
  zoom: "",
  /** The same for the inverted graph, where a path from the roots means nothing. */
  invertedZoom: "",
  /** Of siblings: name or weight. */
  order: "name",
  /** What widths show in a comparison: both, before or after. */
  width: "both",
  /** What a comparison's table lists: all, grew or shrank. */
  changes: "all",
  /** A column of the table, after a minus to reverse it. */
  sort: "",
  /** The table's selected row. */
  method: "",
  /** What the table lists: methods or types. */
  rows: "methods",
  /** light or dark; else as the system has it. Back leaves it as it is. */
  theme: "",
};

/** @typedef {typeof DEFAULTS} State */

const STATE_KEYS = /** @type {(keyof State)[]} */ (Object.keys(DEFAULTS));

export const state = { ...DEFAULTS };

let onChange = () => {};

/** The gesture that made the last step of the history. */
let lastGesture = "";

/**
 * @template T
 * @param {() => unknown[]} inputs
 * @param {() => T} compute
 * @returns {() => T} which computes anew only when one of the inputs is another
 */
export function remembered(inputs, compute) {
  /** @type {{inputs: unknown[], value: T} | undefined} */
  let last;
  return () => {
    const now = inputs();
    if (!last?.inputs.every((input, i) => input === now[i])) {
      last = { inputs: now, value: compute() };
    }
    return last.value;
  };
}

/** @returns {boolean} */
export function showsGraph() {
  return state.view !== "table" && state.view !== "summary";
}

/** @returns {"zoom" | "invertedZoom"} */
export function zoomKey() {
  return state.view === "inverted" ? "invertedZoom" : "zoom";
}

/**
 * @param {State} chosen
 * @returns {string} what a zoom's path depends on. Lanes are numbered by series.
 */
function pathBasis({ focus, mine, thread, event }) {
  return [focus, mine, thread === "each" && event].join();
}

/**
 * @param {Partial<State>} changes
 * @returns {State}
 */
function changed(changes) {
  const keepsZoom = pathBasis({ ...state, ...changes }) === pathBasis(state);
  return { ...state, ...(keepsZoom ? {} : { zoom: "", invertedZoom: "" }), ...changes };
}

/**
 * @param {Partial<State>} changes
 * @returns {string} the fragment that the state would have after them
 */
export function linkTo(changes) {
  const next = changed(changes);
  const chosen = STATE_KEYS.filter((key) => key === "view" || next[key] !== DEFAULTS[key]);
  return `#${new URLSearchParams(chosen.map((key) => [key, next[key]]))}`;
}

/** @param {boolean} isStep whether Back returns to what was before */
function writeUrl(isStep) {
  try {
    history[isStep ? "pushState" : "replaceState"]("ours", "", linkTo({}));
  } catch {
    // A sandboxed frame has no history, and browsers limit how often it may change.
  }
}

function readUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  const keepsTheme = state.theme && (history.state || !given.has("theme"));
  for (const key of STATE_KEYS) {
    if (key !== "theme" || !keepsTheme) state[key] = given.get(key) ?? DEFAULTS[key];
  }
  if (!VIEWS.includes(state.view)) state.view = DEFAULTS.view;
  given.delete("theme");
  if (!String(given) && hasSummary && !data.byThread) state.view = "summary";
  lastGesture = "";
  writeUrl(false);
  onChange();
}

/**
 * @param {Partial<State>} changes
 * @param {string} [gesture] changes in a row that have the same are one step for Back
 */
export function change(changes, gesture = "") {
  if (STATE_KEYS.every((key) => (changes[key] ?? state[key]) === state[key])) return;
  Object.assign(state, changed(changes));
  writeUrl(!changes.theme && !(gesture && gesture === lastGesture));
  if (!changes.theme) lastGesture = gesture;
  onChange();
}

/** The next change is a step of its own. */
export function endGesture() {
  lastGesture = "";
}

/** For when something else than the state has changed. */
export function showAgain() {
  onChange();
}

/** @param {() => void} show is called now, and after each change */
export function followState(show) {
  onChange = show;
  window.addEventListener("popstate", readUrl);
  readUrl();
}
