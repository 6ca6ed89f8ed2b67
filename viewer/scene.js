// What follows from the state. Each part is worked out when it is asked for, and kept while it holds.
import { amount, percent, points } from "./amounts.js";
import { Boxes } from "./boxes.js";
import { clamp } from "./dom.js";
import { MethodSums } from "./methods.js";
import { allSeries, baseline, data, frames } from "./profile.js";
import { findOutermost, selectEntries } from "./selection.js";
import { state } from "./state.js";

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

/** @returns {import("./profile.js").Series} */
export function shownSeries() {
  return allSeries.find(({ event }) => event === state.event) ?? allSeries[0];
}

/** @returns {import("./profile.js").Group | undefined} the chosen thread or pool */
export function shownGroup() {
  const { groups, lanes } = shownSeries();
  return baseline ? undefined : [...groups, ...lanes].find(({ name }) => name === state.thread);
}

/** @returns {boolean} */
export function isByThread() {
  return state.thread === "each" && !baseline;
}

/**
 * The buckets of the shown series: how many there are, how long, and the chosen ones.
 * @returns {{count: number, length: number, first: number, last: number, isPart: boolean}}
 */
export function shownBuckets() {
  const { heat, shift } = shownSeries();
  const [count, length] = [Math.ceil(heat.length / 2 ** shift), data.bucket * 2 ** shift];
  /** @type {(seconds: string) => number} */
  const place = (seconds) => (Math.round(parseFloat(seconds) * 1e9) - data.start) / length;
  const [from, to] = count ? [place(state.from), place(state.to)] : [NaN, NaN];
  const first = clamp(Math.floor(from) || 0, 0, count - 1);
  const last = clamp(Number.isNaN(to) ? count : Math.ceil(to) - 1, first, count - 1);
  return { count, length, first, last, isPart: first > 0 || last < count - 1 };
}

/** By lane: 1 if it is chosen. */
export const shownLanes = remembered(
  () => [shownSeries(), shownGroup()],
  () => {
    const group = shownGroup();
    const lanes = new Uint8Array(shownSeries().lanes.length).fill(group ? 0 : 1);
    for (const lane of group?.lanes ?? []) lanes[lane] = 1;
    return lanes;
  },
);

export const shownEntries = remembered(
  () => [shownLanes(), shownBuckets().first, shownBuckets().last, isByThread()],
  () => {
    const [series, lanes] = [shownSeries(), shownLanes()];
    return selectEntries({ series, lanes, ...shownBuckets(), byLane: isByThread() });
  },
);

/**
 * @param {string} text from the state
 * @returns {number} the method of that number, or -1
 */
export function methodNumbered(text) {
  return frames[parseInt(text, 36)] ? parseInt(text, 36) : -1;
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

export const shownSums = remembered(
  () => [shownEntries()],
  () => {
    const [entries, hasTypes] = [shownEntries(), shownSeries().hasTypes];
    const now = new MethodSums(entries, entries.weight, hasTypes);
    return { now, before: baseline && new MethodSums(entries, entries.before, hasTypes) };
  },
);

/**
 * Text is searched for both as it is and as a regular expression, since names are full of brackets.
 * @param {string} text
 * @returns {Uint8Array} by frame
 */
function matchFrames(text) {
  const plain = text.toLowerCase();
  let pattern = /(?!)/;
  try {
    pattern = new RegExp(text, "i");
  } catch {
    // It is plain text only.
  }
  return Uint8Array.from(frames, ([name]) =>
    Number(name.toLowerCase().includes(plain) || pattern.test(name)),
  );
}

/** The frames that the search matches, and by node the outermost match; null with no search. */
export const shownMatches = remembered(
  () => [state.search],
  () => {
    const matched = state.search ? matchFrames(state.search) : null;
    return matched && { frames: matched, nodes: findOutermost(matched) };
  },
);

/**
 * @param {number} weight
 * @param {number} before
 * @returns {[now: number, before: number]} as shares of what is chosen
 */
export function sharesOf(weight, before) {
  const { total, totalBefore } = shownEntries();
  return [weight / (total || 1), before / (totalBefore || 1)];
}

/**
 * @param {number} weight
 * @param {number} before
 * @returns {string} such as "1.25 s (12.50%)", or "10.00% → 12.50% (+2.50 points)"
 */
export function describeWeight(weight, before) {
  const [now, then] = sharesOf(weight, before);
  if (baseline) return `${percent(then)} → ${percent(now)} (${points(now - then)} points)`;
  return `${amount(weight, shownSeries().unit)} (${percent(now)})`;
}
