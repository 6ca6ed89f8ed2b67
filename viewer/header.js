// The title, the facts, the controls, the legend, and what narrows the profile down.
import { amount, counted, percent } from "./amounts.js";
import {
  choiceNotices,
  isByThread,
  isNarrowed,
  shownBuckets,
  shownGroup,
  shownSeries,
} from "./choice.js";
import { isDark, themed } from "./colours.js";
import { add, control, element } from "./dom.js";
import { hasFoldedRoots, showsRoots } from "./graph.js";
import { describeBuckets } from "./heatmap.js";
import { changeColour } from "./palette.js";
import { allSeries, baseline } from "./profile.js";
import {
  chosenEntries,
  describeWeight,
  methodNumbered,
  shownBoxes,
  shownMatches,
  shownSearch,
  zoomedBox,
} from "./scene.js";
import { data, frames, wholeTree } from "./stacks.js";
import { change, endGesture, hasSummary, remembered, showsGraph, state, zoomKey } from "./state.js";

/** The groups of buttons, each of which chooses the value of that member of the state. */
const SWITCHES = /** @type {const} */ (["view", "event", "order", "width", "rows", "changes"]);

/** The buttons that turn that member on and off. */
const TOGGLES = /** @type {const} */ (["mine", "roots", "regex"]);

/** The chips that undo a choice. */
const CHIPS = {
  range: () => change({ from: "", to: "" }),
  route: () => change({ route: "" }),
  focus: () => change({ focus: "" }),
  zoom: () => change({ [zoomKey()]: "" }),
};

/** By element, what a heap's page says instead. */
const HEAP_WORDS = {
  "to-table": "Holders",
  "callers-heading": "Held by",
  "callees-heading": "Holds",
  "graph-callers": "Graph its holders",
  "graph-callees": "Graph what it holds",
};

export const hasOwnAndOthers =
  frames.some(({ isOwn }) => isOwn) && frames.some(({ isOwn, isLabel }) => !isOwn && !isLabel);

/** The shades in the stacks of the shown series. */
const usedShades = remembered(
  () => [shownSeries()],
  () => {
    const [isSeen, isUsed] = [
      new Uint8Array(wholeTree.frame.length),
      new Uint8Array(frames.length),
    ];
    for (let node of shownSeries().cells.node) {
      for (; node && !isSeen[node]; node = wholeTree.parent[node]) {
        isSeen[node] = isUsed[wholeTree.frame[node]] = 1;
      }
    }
    return new Set(frames.filter((_, frame) => isUsed[frame]).map(({ shade }) => shade));
  },
);

/**
 * @param {Element} parent
 * @param {string} text
 * @param {string} value
 */
function addOption(parent, text, value) {
  add(parent, "option", text).setAttribute("value", value);
}

const showSeries = remembered(
  () => [shownSeries()],
  () => {
    const { title, facts } = shownSeries();
    document.title = element("title").textContent = title;
    element("facts").replaceChildren();
    for (const { label, text, warning } of facts) {
      const fact = add(element("facts"), "div", "", warning ? "warning" : "");
      add(fact, "dt", label);
      add(fact, "dd", text);
    }
  },
);

const showThreads = remembered(
  () => [shownSeries(), shownGroup()],
  () => {
    const [{ groups, lanes, threads, weight }, chosen] = [shownSeries(), shownGroup()];
    const list = element("thread");
    const listed = groups.flatMap((group) => [group, ...group.members]);
    const hasChoice = threads.length > 0 || lanes.length > 1 || Boolean(state.thread);
    list.hidden = Boolean(baseline) || !(hasChoice || data.byThread);
    list.replaceChildren();
    addOption(list, "All threads", "");
    addOption(list, threads.length ? "All, each thread apart" : "All, each pool apart", "each");
    for (const group of chosen && !listed.includes(chosen) ? [chosen, ...listed] : listed) {
      const indent = group === chosen || groups.includes(group) ? "" : "\u2003";
      addOption(list, `${indent}${group.name}: ${percent(group.weight / weight)}`, group.id);
    }
  },
);

function showLegend() {
  const items = baseline
    ? [
        ["grew", changeColour(1, 0.2, isDark())],
        ["same share, or chance", changeColour(1, 1, isDark())],
        ["shrank", changeColour(0.2, 1, isDark())],
        ["vanished", changeColour(0, 1, isDark())],
      ]
    : data.shades
        .filter((_, shade) => usedShades().has(shade))
        .map(({ legend, colour }) => [legend, themed(colour)]);
  element("legend").replaceChildren();
  const isWanted = showsGraph() || (state.view === "table" && !baseline);
  for (const [legend, colour] of isWanted ? items : []) {
    const item = add(element("legend"), "li");
    add(item, "i").style.background = colour;
    add(item, legend === "vanished" ? "s" : "span", legend);
  }
}

/** @returns {string} */
function describeMatches() {
  const [{ isBusy, problem }, matches] = [shownSearch(), shownMatches()];
  if (!matches) return isBusy ? "Searching…" : problem;
  if (!matches.weight && !matches.before) {
    const looksLikePattern = !state.regex && /[|^\\]|\.[*+]/.test(state.search);
    return looksLikePattern ? "No match as text; .* makes it a pattern" : "No match";
  }
  const place = showsGraph() ? matches.placeOf(shownBoxes(), zoomedBox()) : "";
  return `Matched ${describeWeight(matches.weight, matches.before)}${place && `, ${place}`}`;
}

/** @returns {string} an offer to show the threads that the search finds, if they are not shown */
function offerThreads() {
  const count = shownSearch().found?.subarray(frames.length).filter(Boolean).length;
  if (!count || element("thread").hidden || (isByThread() && showsGraph())) return "";
  return `Show ${counted(count, shownSeries().threads.length ? "thread" : "pool")} of that name`;
}

function showChips() {
  const [{ first, last, isPart }, series] = [shownBuckets(), shownSeries()];
  const focus = showsGraph() ? frames[methodNumbered(state.focus)] : undefined;
  const { total } = chosenEntries();
  const named = `${state.from || "0"} to ${state.to || "the end"}`;
  element("chip-range").textContent =
    isPart && last >= first ? describeBuckets(first, last) : shownBuckets().notice && named;
  element("chip-route").textContent = state.route;
  element("chip-focus").textContent = focus
    ? `${state.view === "inverted" ? "Callers" : "All calls"} of ${focus.name}`
    : "";
  element("chip-zoom").hidden = !showsGraph() || !zoomedBox().parent;
  element("chosen").textContent = isNarrowed()
    ? `${amount(total, series.unit)}, ${percent(total / series.weight)} of the profile`
    : "";
  element("notice").textContent = choiceNotices().join(". ");
  element("matched").textContent = describeMatches();
  element("matched").setAttribute("aria-busy", String(shownSearch().isBusy));
  element("found-threads").textContent = offerThreads();
}

export function showHeader() {
  const inTable = state.view === "table";
  showSeries();
  showThreads();
  for (const key of SWITCHES) {
    const value = key === "event" ? shownSeries().event : state[key];
    for (const button of element(key).querySelectorAll("button")) {
      button.setAttribute("aria-pressed", String(button.value === value));
    }
  }
  for (const key of TOGGLES) element(key).setAttribute("aria-pressed", String(state[key] !== ""));
  element("order").hidden = !showsGraph() || state.view === "inverted";
  element("width").hidden = !showsGraph() || !baseline;
  element("rows").hidden = !inTable || !shownSeries().hasTypes;
  element("changes").hidden = !inTable || !baseline;
  element("mine").hidden = state.view === "summary" || !(hasOwnAndOthers || state.mine);
  element("roots").hidden = !showsGraph() || !showsRoots() || !(state.roots || hasFoldedRoots());
  control("thread").value = shownGroup()?.id ?? (isByThread() ? "each" : "");
  if (control("search").value !== state.search) control("search").value = state.search;
  showChips();
  showLegend();
}

/** @param {typeof TOGGLES[number]} key */
export function toggle(key) {
  change({ [key]: state[key] ? "" : "1" });
}

export function toggleTheme() {
  change({ theme: isDark() ? "light" : "dark" });
}

export function setUpHeader() {
  for (const { event, measure } of allSeries) {
    const button = add(element("event"), "button", event);
    button.setAttribute("value", event);
    button.title = measure;
  }
  element("event").hidden = allSeries.length < 2;
  if (!hasSummary) element("to-summary").remove();
  for (const [id, text] of data.findings.heap ? Object.entries(HEAP_WORDS) : []) {
    element(id).textContent = text;
  }
  for (const key of SWITCHES) {
    element(key).addEventListener("click", ({ target }) => {
      if (!(target instanceof HTMLButtonElement)) return;
      change({ [key]: target.value, ...(key === "changes" && { method: "" }) });
    });
  }
  for (const key of TOGGLES) element(key).addEventListener("click", () => toggle(key));
  for (const [name, undo] of Object.entries(CHIPS)) {
    element(`chip-${name}`).addEventListener("click", undo);
  }
  element("thread").addEventListener("change", () => change({ thread: control("thread").value }));
  element("search").addEventListener("input", () => {
    const view = state.view === "summary" ? "flame" : state.view;
    change({ view, search: control("search").value, method: "" }, "search");
  });
  element("search").addEventListener("blur", endGesture);
  element("found-threads").addEventListener("click", () =>
    change({ thread: "each", view: showsGraph() ? state.view : "flame" }),
  );
  element("theme").addEventListener("click", toggleTheme);
}
