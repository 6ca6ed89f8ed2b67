// The title, the facts, the controls, the legend, and what narrows the profile down.
import { amount, percent } from "./amounts.js";
import { changeColour, isDark, themed } from "./colours.js";
import { add, control, element } from "./dom.js";
import { describeBuckets } from "./heatmap.js";
import { allSeries, baseline, data, frames } from "./profile.js";
import {
  describeWeight,
  isByThread,
  methodNumbered,
  remembered,
  shownBuckets,
  shownEntries,
  shownGroup,
  shownMatches,
  shownSeries,
} from "./scene.js";
import { change, state } from "./state.js";

/** The groups of buttons, each of which chooses the value of that member of the state. */
const SWITCHES = /** @type {const} */ (["view", "event", "order", "width", "rows"]);

const usedKinds = new Set(frames.map(([, , kind]) => kind));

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
    const { title, facts, groups, lanes, threads, weight } = shownSeries();
    document.title = element("title").textContent = title;
    element("facts").replaceChildren();
    for (const { label, text, warning } of facts) {
      const fact = add(element("facts"), "div", "", warning ? "warning" : "");
      add(fact, "dt", label);
      add(fact, "dd", text);
    }
    const list = element("thread");
    list.hidden = Boolean(baseline) || (!threads.length && lanes.length < 2 && !data.byThread);
    list.replaceChildren();
    addOption(list, "All threads", "");
    addOption(list, threads.length ? "All, each thread apart" : "All, each pool apart", "each");
    for (const group of groups) {
      for (const { name, weight: own } of [group, ...group.members]) {
        const indent = name === group.name ? "" : "\u2003";
        addOption(list, `${indent}${name}: ${percent(own / weight)}`, name);
      }
    }
  },
);

function showLegend() {
  const items = baseline
    ? [
        ["grew", changeColour(1, 0.2)],
        ["same share", changeColour(1, 1)],
        ["shrank", changeColour(0.2, 1)],
        ["vanished", changeColour(0, 1)],
      ]
    : data.kinds
        .filter((_, kind) => usedKinds.has(kind))
        .map(({ legend, colour }) => [legend, themed(colour)]);
  element("legend").replaceChildren();
  for (const [legend, colour] of baseline && state.view === "table" ? [] : items) {
    const item = add(element("legend"), "li");
    add(item, "i").style.background = colour;
    add(item, legend === "vanished" ? "s" : "span", legend);
  }
}

/** @returns {string} */
function describeMatches() {
  const [matches, entries] = [shownMatches(), shownEntries()];
  if (!matches) return "";
  let [weight, before] = [0, 0];
  for (let entry = 0; entry < entries.count; entry++) {
    if (!matches.nodes[entries.node[entry]]) continue;
    weight += entries.weight[entry];
    before += entries.before[entry];
  }
  return weight || before ? `Matched ${describeWeight(weight, before)}` : "No match";
}

function showChips() {
  const [{ first, last, isPart }, series] = [shownBuckets(), shownSeries()];
  const focus = state.view === "table" ? undefined : frames[methodNumbered(state.focus)];
  const { total } = shownEntries();
  element("chip-range").textContent = isPart ? describeBuckets(first, last) : "";
  element("chip-focus").textContent = focus
    ? `${state.view === "inverted" ? "Callers" : "All calls"} of ${focus[0]}`
    : "";
  element("chip-zoom").hidden = !state.zoom || state.view === "table";
  element("chosen").textContent =
    isPart || shownGroup()
      ? `${amount(total, series.unit)}, ${percent(total / series.weight)} of the profile`
      : "";
}

export function showHeader() {
  showSeries();
  for (const key of SWITCHES) {
    const value = key === "event" ? shownSeries().event : state[key];
    for (const button of element(key).querySelectorAll("button")) {
      button.ariaPressed = String(button.value === value);
    }
  }
  element("order").hidden = state.view === "table" || state.view === "inverted";
  element("width").hidden = state.view === "table" || !baseline;
  element("rows").hidden = state.view !== "table" || !shownSeries().hasTypes;
  control("thread").value = shownGroup()?.name ?? (isByThread() ? "each" : "");
  if (control("search").value !== state.search) control("search").value = state.search;
  element("matched").textContent = describeMatches();
  showChips();
  showLegend();
}

/** @param {string} view */
export function chooseView(view) {
  // A path from the roots means nothing from the leaves.
  const turns = (view === "inverted") !== (state.view === "inverted");
  change({ view, zoom: turns ? "" : state.zoom });
}

export function toggleTheme() {
  change({ theme: isDark() ? "light" : "dark" }, false);
}

export function setUpHeader() {
  for (const { event, measure } of allSeries) {
    const button = add(element("event"), "button", event);
    button.setAttribute("value", event);
    button.title = measure;
  }
  element("event").hidden = allSeries.length < 2;
  for (const key of SWITCHES) {
    element(key).addEventListener("click", ({ target }) => {
      if (!(target instanceof HTMLButtonElement)) return;
      if (key === "view") chooseView(target.value);
      else change({ [key]: target.value });
    });
  }
  element("thread").addEventListener("change", () => {
    const thread = control("thread").value;
    change({ thread, zoom: thread === "each" || isByThread() ? "" : state.zoom });
  });
  element("search").addEventListener("input", () =>
    change({ search: control("search").value, method: "" }, false),
  );
  element("chip-range").addEventListener("click", () => change({ from: "", to: "" }));
  element("chip-focus").addEventListener("click", () => change({ focus: "", zoom: "" }));
  element("chip-zoom").addEventListener("click", () => change({ zoom: "" }));
  element("theme").addEventListener("click", toggleTheme);
}
