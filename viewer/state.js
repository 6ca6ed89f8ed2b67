// What the user has chosen. It lives in the URL's fragment, so it can be sent, and Back undoes it.
import { allSeries, data } from "./profile.js";

const DEFAULTS = {
  /** flame, icicle, inverted or table */
  view: data.isInverted ? "inverted" : "flame",
  event: allSeries[0].event,
  /** The name of a thread or pool; "each" to put every stack under its thread. */
  thread: data.byThread ? "each" : "",
  /** In seconds since the trace began. */
  from: "",
  to: "",
  search: "",
  /** The method whose calls are merged into the root. Methods go by number, in base 36. */
  focus: "",
  /** The methods from the root to the box that fills the width, with dots between them. */
  zoom: "",
  /** Of siblings: name or weight. */
  order: "name",
  /** What widths show in a comparison: both, before or after. */
  width: "both",
  /** A column of the table, after a minus to reverse it. */
  sort: "",
  /** The table's selected row. */
  method: "",
  /** What the table lists: methods or types. */
  rows: "methods",
  /** light or dark; else as the system has it. */
  theme: "",
};

/** @typedef {typeof DEFAULTS} State */

const STATE_KEYS = /** @type {(keyof State)[]} */ (Object.keys(DEFAULTS));

export const state = { ...DEFAULTS };

let onChange = () => {};

function readUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of STATE_KEYS) state[key] = given.get(key) ?? DEFAULTS[key];
  if (!["flame", "icicle", "inverted", "table"].includes(state.view)) state.view = DEFAULTS.view;
  onChange();
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} [isStep] whether Back returns to what was before
 */
export function change(changes, isStep = true) {
  if (STATE_KEYS.every((key) => (changes[key] ?? state[key]) === state[key])) return;
  Object.assign(state, changes);
  const chosen = STATE_KEYS.filter((key) => state[key] !== DEFAULTS[key]);
  const fragment = new URLSearchParams(chosen.map((key) => [key, state[key]]));
  try {
    history[isStep ? "pushState" : "replaceState"](null, "", `#${fragment}`);
  } catch {
    // A sandboxed frame has no history, and browsers limit how often it may change.
  }
  onChange();
}

/** @param {() => void} show is called now, and after each change */
export function followState(show) {
  onChange = show;
  window.addEventListener("popstate", readUrl);
  readUrl();
}
