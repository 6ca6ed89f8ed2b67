// The heatmap's rows: all samples, each busy thread or pool, what is chosen, GC pauses and metrics.
import { amount, counted, percent } from "./amounts.js";
import { isChosenAtAnyTime, shownBuckets, shownGroup, shownSeries } from "./choice.js";
import { clamp, styleValue } from "./dom.js";
import { metricRow } from "./metrics.js";
import { applicationFolding, shownMatches } from "./scene.js";
import { data } from "./stacks.js";
import { remembered, state } from "./state.js";

/**
 * Times are in nanoseconds since the trace began.
 * @typedef {object} HeatRow
 * @property {string} name
 * @property {string} [hint] what the name means
 * @property {number} height
 * @property {string} [thread] what a click on its name chooses
 * @property {(context: CanvasRenderingContext2D, xOf: (time: number) => number, bottom: number) => void} draw
 * @property {(from: number, to: number) => [label: string, text: string]} describe
 */

const HEAT_ROW = 14;

const metricRows = data.metrics.map(metricRow);

/** @returns {number} how many threads or pools get a row */
function roomForGroups() {
  return clamp(Math.floor((window.innerHeight - 500) / 70 - metricRows.length / 2), 0, 8);
}

/**
 * @param {ArrayLike<number>} values
 * @returns {number} the highest, but for a few outliers that would leave all others pale
 */
function highValue(values) {
  const sorted = Float64Array.from(values)
    .filter((value) => value)
    .sort();
  return sorted[Math.ceil(0.98 * (sorted.length - 1))] ?? 1;
}

/**
 * @param {string} name
 * @param {string} ink a colour of page.css
 * @param {ArrayLike<number>} values by bucket
 * @param {number} length of a bucket
 * @param {number} most the value that gets the full colour
 * @returns {HeatRow}
 */
function samplesRow(name, ink, values, length, most = highValue(values)) {
  return {
    name,
    height: HEAT_ROW,
    draw(context, xOf, bottom) {
      context.fillStyle = styleValue(ink);
      for (let i = 0; i < values.length; i++) {
        if (!values[i]) continue;
        const [x, end] = [i, i + 1].map((edge) => xOf(data.start + edge * length));
        context.globalAlpha = 0.1 + 0.9 * Math.min(values[i] / most, 1);
        context.fillRect(x, bottom + 1 - HEAT_ROW, Math.max(end - x, 1), HEAT_ROW - 1);
      }
    },
    describe(from, to) {
      let weight = 0;
      for (let i = (from - data.start) / length; i < (to - data.start) / length; i++) {
        weight += values[i];
      }
      return [name, amount(weight, shownSeries().unit)];
    },
  };
}

/** @returns {HeatRow} */
function pausesRow() {
  const pauses = data.pauses.map(([bucket, begun, continued, paused, longest]) => {
    return { time: data.start + bucket * data.bucket, begun, continued, paused, longest };
  });
  /** @type {(some: typeof pauses, key: "begun" | "paused") => number} */
  const sum = (some, key) => some.reduce((total, pause) => total + pause[key], 0);
  const most = Math.max(...pauses.map(({ paused }) => paused), 1);
  return {
    // The tallest bar fills the row however short its pause, so the name gives the scale.
    name: `GC pauses · ${percent(sum(pauses, "paused") / data.duration)}`,
    hint: "Their share of the time",
    height: HEAT_ROW,
    draw(context, xOf, bottom) {
      context.fillStyle = styleValue("pause");
      for (const { time, paused } of pauses) {
        const height = Math.ceil(2 + (paused / most) * (HEAT_ROW - 3));
        const width = Math.max(xOf(time + data.bucket) - xOf(time), 1);
        context.fillRect(xOf(time), bottom - height, width, height);
      }
    },
    describe(from, to) {
      const within = pauses.filter(({ time }) => time >= from && time < to);
      if (!within.length) return ["GC pauses", ""];
      const [count, paused] = [sum(within, "begun") + within[0].continued, sum(within, "paused")];
      const longest = Math.max(...within.map((pause) => pause.longest));
      const total = `${amount(paused, "nanoseconds")} (${percent(paused / (to - from))})`;
      const lasting = `${count > 1 ? ", the longest" : " of"} ${amount(longest, "nanoseconds")}`;
      const tellsLength = count > 1 || longest > paused;
      return ["GC pauses", `${total} in ${counted(count, "pause")}${tellsLength ? lasting : ""}`];
    },
  };
}

/**
 * @param {(cell: number) => number} rowOf the row that a cell counts for, or -1
 * @param {number} count of rows
 * @returns {Float64Array[]}
 */
function sumRows(rowOf, count) {
  const { bucket, weight } = shownSeries().cells;
  const rows = Array.from({ length: count }, () => new Float64Array(shownBuckets().count));
  for (let cell = 0; cell < bucket.length; cell++) {
    const row = rowOf(cell);
    if (row >= 0) rows[row][bucket[cell]] += weight[cell];
  }
  return rows;
}

/** By lane. */
const laneHeat = remembered(
  () => [shownSeries()],
  () => {
    const { cells, lanes } = shownSeries();
    return sumRows((cell) => cells.lane[cell], lanes.length);
  },
);

/** @returns {HeatRow[]} for the busiest threads if they fit, else for pools; and for the chosen */
function groupRows() {
  const [{ groups, lanes }, chosen, room] = [shownSeries(), shownGroup(), roomForGroups()];
  const all = lanes.length <= room || groups.length === 1 ? lanes : groups;
  const busiest = lanes.length > 1 ? all.slice(0, room) : [];
  const shown = chosen && !busiest.includes(chosen) ? [...busiest.slice(0, -1), chosen] : busiest;
  const sums = shown.map(({ lanes }) => {
    const values = new Float64Array(shownBuckets().count);
    for (const lane of lanes) laneHeat()[lane].forEach((weight, i) => (values[i] += weight));
    return values;
  });
  const most = Math.max(...sums.map(highValue));
  return shown.map(({ id, name }, i) => ({
    ...samplesRow(name, "heat", sums[i], shownBuckets().length, most),
    thread: id,
  }));
}

export const heatRows = remembered(
  () => [isChosenAtAnyTime(), shownMatches(), roomForGroups()],
  /** @returns {HeatRow[]} */
  () => {
    const [{ cells, heat }, matches, isChosen] = [
      shownSeries(),
      shownMatches(),
      isChosenAtAnyTime(),
    ];
    const nodeOf = state.mine && matches ? applicationFolding().nodeOf : null;
    /** @type {(cell: number) => boolean} */
    const isMatched = (cell) =>
      isChosen(cell) &&
      Boolean(matches?.has(nodeOf?.[cells.node[cell]] ?? cells.node[cell], cells.lane[cell]));
    /** @type {(name: string, ink: string, counts: (cell: number) => boolean) => HeatRow} */
    const partRow = (name, ink, counts) =>
      samplesRow(
        name,
        ink,
        sumRows((cell) => (counts(cell) ? 0 : -1), 1)[0],
        shownBuckets().length,
      );
    return [
      { ...samplesRow("All threads", "heat", heat, data.bucket), thread: "" },
      ...groupRows(),
      ...(state.route ? [partRow(state.route, "heat", isChosen)] : []),
      ...(matches ? [partRow("Matched", "match", isMatched)] : []),
      ...(data.pauses.length ? [pausesRow()] : []),
      ...metricRows,
    ];
  },
);
