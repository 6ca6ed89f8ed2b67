// What follows from the state. Each part is worked out when it is asked for, and kept while it holds.
import { amount, percent, points } from "./amounts.js";
import { Boxes } from "./boxes.js";
import { isByThread, isChosenAtAnyTime, shownBuckets, shownSeries } from "./choice.js";
import { Matches } from "./matches.js";
import { MethodSums } from "./methods.js";
import { foldEntries, foldToApplication } from "./mine.js";
import { baseline } from "./profile.js";
import { searchNames } from "./search.js";
import { selectEntries } from "./selection.js";
import { frames } from "./stacks.js";
import { remembered, showAgain, showsGraph, state, zoomKey } from "./state.js";

/** Hundreds of methods are compared at once. As in src/report/changes.c. */
const STANDARD_ERRORS = 3;

export const applicationFolding = remembered(() => [], foldToApplication);

/** The chosen samples, with all their frames. */
export const chosenEntries = remembered(
  () => [isChosenAtAnyTime(), shownBuckets().first, shownBuckets().last, isByThread()],
  () => {
    const [{ cells }, { first, last }] = [shownSeries(), shownBuckets()];
    const isInGroup = isChosenAtAnyTime();
    /** @type {(cell: number) => boolean} */
    const isChosen = (i) => cells.bucket[i] >= first && cells.bucket[i] <= last && isInGroup(i);
    return selectEntries(cells, baseline?.cells, isChosen, isByThread());
  },
);

export const shownEntries = remembered(
  () => [chosenEntries(), state.mine],
  () => (state.mine ? foldEntries(chosenEntries(), applicationFolding()) : chosenEntries()),
);

/**
 * @param {string} text from the state
 * @returns {number} the method of that number, or -1
 */
export function methodNumbered(text) {
  return frames[parseInt(text, 36)]?.method ?? -1;
}

export const shownBoxes = remembered(
  () => [shownEntries(), state.view === "inverted", state.order, state.focus, state.width],
  () =>
    new Boxes(shownEntries(), {
      isInverted: state.view === "inverted",
      byLane: isByThread(),
      byWeight: state.order === "weight" || state.view === "inverted",
      focus: methodNumbered(state.focus),
      width: state.width,
    }),
);

export const zoomedBox = remembered(
  () => [shownBoxes(), state[zoomKey()]],
  () => shownBoxes().follow(state[zoomKey()]),
);

/**
 * @param {number} key of a box
 * @returns {string}
 */
export function nameOf(key) {
  return key < 0 ? "all" : (frames[key]?.name ?? shownSeries().lanes[key - frames.length].name);
}

export const shownSums = remembered(
  () => [shownEntries()],
  () => {
    const entries = shownEntries();
    const now = new MethodSums(entries, entries.weight);
    return { now, before: baseline && new MethodSums(entries, entries.before) };
  },
);

/** Of the names of frames and then of lanes, as the keys of boxes have them. */
export const shownSearch = remembered(
  () => [state.search, state.regex, shownSeries()],
  () => {
    const names = state.search ? [...frames, ...shownSeries().lanes].map(({ name }) => name) : [];
    return searchNames(names, state.search, Boolean(state.regex), showAgain);
  },
);

/** Null while the search has no answer. */
export const shownMatches = remembered(
  () => [shownSearch().found, shownEntries(), showsGraph() && shownBoxes()],
  () => {
    const { found } = shownSearch();
    const whole = { isInverted: false, byLane: false, focus: -1 };
    return found && new Matches(shownEntries(), found, showsGraph() ? shownBoxes().shape : whole);
  },
);

/**
 * @param {number} weight
 * @param {number} before
 * @returns {[now: number, before: number]} as shares of what is chosen
 */
export function sharesOf(weight, before) {
  const { total, totalBefore } = chosenEntries();
  return [weight / (total || 1), before / (totalBefore || 1)];
}

/**
 * By the test for two proportions, as if each sample weighed the same.
 * @param {number} weight
 * @param {number} before
 * @returns {boolean} whether so few samples can differ so much with nothing changed
 */
export function mayBeChance(weight, before) {
  const [now, then] = sharesOf(weight, before);
  const [m, n] = [baseline?.samples || 1, shownSeries().samples || 1];
  const pooled = (m * then + n * now) / (m + n);
  const error = Math.sqrt(pooled * (1 - pooled) * (1 / m + 1 / n));
  return now !== then && Math.abs(now - then) < STANDARD_ERRORS * error;
}

/**
 * @param {number} weight
 * @param {number} before
 * @returns {string} the change of a share, such as "+2.50", with "?" if it may be chance
 */
export function describeChange(weight, before) {
  const [now, then] = sharesOf(weight, before);
  return points(now - then) + (mayBeChance(weight, before) ? "?" : "");
}

/**
 * @param {number} weight
 * @param {number} before
 * @returns {string} such as "1.25 s (12.50%)", or "10.00% → 12.50% (+2.50 points)"
 */
export function describeWeight(weight, before) {
  const [now, then] = sharesOf(weight, before);
  if (!baseline) return `${amount(weight, shownSeries().unit)} (${percent(now)})`;
  const doubt = mayBeChance(weight, before) ? ", may be chance" : "";
  return `${percent(then)} → ${percent(now)} (${points(now - then)} points${doubt})`;
}
