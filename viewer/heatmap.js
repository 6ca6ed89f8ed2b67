// When the samples were taken: a row for all, one for each busy thread or pool, and GC pauses.
import { amount, counted, moment, percent } from "./amounts.js";
import { isDark } from "./colours.js";
import { clamp, element, freshCanvas, styleValue } from "./dom.js";
import { cutToFit } from "./labels.js";
import { data } from "./profile.js";
import { remembered, shownBuckets, shownGroup, shownMatches, shownSeries } from "./scene.js";
import { change, state } from "./state.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/**
 * @typedef {object} HeatRow
 * @property {string} name
 * @property {string} ink a colour of page.css
 * @property {ArrayLike<number>} values by bucket
 * @property {number} span how many buckets of the page each is
 * @property {number} most the value that gets the full colour
 * @property {string} [thread] what a click on its name chooses
 */

const HEAT_ROW = 14;
const AXIS_HEIGHT = 16;
const MIN_TICK_GAP = 70;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const TICK_STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500, ...TICK_SECONDS.map((s) => s * 1000)];

/** @type {[number, number] | null} the buckets from where a drag began to where it is */
let dragged = null;

/** @returns {number} how many threads or pools get a row */
function roomForGroups() {
  return clamp(Math.floor((window.innerHeight - 500) / 70), 0, 8);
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

/** @returns {import("./profile.js").Group[]} those that get a row: threads if they fit */
function heatGroups() {
  const [{ groups, lanes }, chosen, room] = [shownSeries(), shownGroup(), roomForGroups()];
  const all = lanes.length <= room || groups.length === 1 ? lanes : groups;
  const shown = lanes.length > 1 ? all.slice(0, room) : [];
  return chosen && !shown.includes(chosen) ? [...shown.slice(0, -1), chosen] : shown;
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

const heatRows = remembered(
  () => [shownSeries(), shownGroup(), shownMatches(), roomForGroups()],
  () => {
    const [{ cells, heat, shift }, chosen, matches] = [shownSeries(), shownGroup(), shownMatches()];
    /** @type {(name: string, ink: string, values: ArrayLike<number>, span: number) => HeatRow} */
    const row = (name, ink, values, span) => ({ name, ink, values, span, most: highValue(values) });
    const groups = heatGroups().map(({ name, lanes }) => {
      const values = new Float64Array(shownBuckets().count);
      for (const lane of lanes) laneHeat()[lane].forEach((weight, i) => (values[i] += weight));
      return { ...row(name, "heat", values, 2 ** shift), thread: name };
    });
    const most = Math.max(...groups.map((group) => group.most));
    /** @type {HeatRow[]} */
    const rows = [{ ...row("All threads", "heat", heat, 1), thread: "" }];
    rows.push(...groups.map((group) => ({ ...group, most })));
    if (matches) {
      const lanes = new Set(chosen?.lanes);
      /** @type {(cell: number) => boolean} */
      const counts = (cell) =>
        matches.nodes[cells.node[cell]] > 0 && (!chosen || lanes.has(cells.lane[cell]));
      const [values] = sumRows((cell) => (counts(cell) ? 0 : -1), 1);
      rows.push(row("Matched", "match", values, 2 ** shift));
    }
    if (data.pauses.length) {
      const values = new Float64Array(heat.length);
      for (const [bucket, , total] of data.pauses) {
        // A long pause reaches into the next buckets.
        for (let at = bucket, rest = total; rest > 0 && at < heat.length; rest -= data.bucket) {
          values[at++] += Math.min(rest, data.bucket);
        }
      }
      // The tallest bar fills the row however short its pause, so the name gives the scale.
      const paused = values.reduce((sum, value) => sum + value) / (heat.length * data.bucket);
      rows.push({
        ...row(`GC pauses · ${percent(paused)}`, "pause", values, 1),
        most: Math.max(...values),
      });
    }
    return rows;
  },
);

/** @returns {{left: number, width: number, step: number}} of the cells; `step` is a page's bucket */
function heatArea() {
  const whole = element("time").clientWidth;
  const left = Math.round(clamp(whole / 7, 76, 210));
  return { left, width: whole - left, step: (whole - left) / shownSeries().heat.length };
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {HeatRow} row
 * @param {number} y
 */
function drawHeatRow(context, { name, ink, values, span, most, thread }, y) {
  const { left, width, step } = heatArea();
  const isChosen = thread === (shownGroup()?.name ?? "");
  context.fillStyle = styleValue(isChosen ? "text" : "quiet");
  context.font = `${isChosen ? "600 " : ""}11px ${styleValue("font")}`;
  const short = name.replace(/^Thread (\d+) \((.*)\)$/, "$2 · $1");
  context.fillText(cutToFit(context, short, left - 8), 0, y + HEAT_ROW / 2);
  context.fillStyle = styleValue("panel");
  context.fillRect(left, y, width, HEAT_ROW - 1);
  context.fillStyle = styleValue(ink);
  for (let i = 0; i < values.length; i++) {
    if (!values[i]) continue;
    const x = Math.round(left + i * span * step);
    const cell = Math.max(Math.round(left + (i + 1) * span * step) - x, 1);
    const strength = Math.min(values[i] / most, 1);
    const height = ink === "pause" ? Math.ceil(2 + strength * (HEAT_ROW - 3)) : HEAT_ROW - 1;
    context.globalAlpha = ink === "pause" ? 1 : 0.1 + 0.9 * strength;
    context.fillRect(x, y + HEAT_ROW - 1 - height, cell, height);
  }
  context.globalAlpha = 1;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {number} y
 */
function drawAxis(context, y) {
  const { left, width, step } = heatArea();
  const perMs = (step * 1e6) / data.bucket;
  const ms = TICK_STEPS.find((ms) => ms * perMs >= MIN_TICK_GAP) ?? (2 * MIN_TICK_GAP) / perMs;
  context.font = `11px ${styleValue("font")}`;
  context.fillStyle = styleValue("quiet");
  for (let tick = Math.ceil(data.start / 1e6 / ms); ; tick++) {
    const x = Math.round(left + (tick * ms - data.start / 1e6) * perMs);
    const label = moment(tick * ms * 1e6);
    if (x + 4 + context.measureText(label).width > left + width) return;
    context.fillRect(x, y, 1, 6);
    context.fillText(label, x + 4, y + AXIS_HEIGHT / 2);
  }
}

/** @returns {[number, number] | null} the first and last bucket that are dragged over or chosen */
function markedBuckets() {
  const { first, last, isPart } = shownBuckets();
  return dragged ? [Math.min(...dragged), Math.max(...dragged)] : isPart ? [first, last] : null;
}

function showRange() {
  const [range, { left, width, step }] = [markedBuckets(), heatArea()];
  const { style } = element("range");
  element("range").hidden = !range;
  if (!range) return;
  const [from, to] = [range[0], range[1] + 1].map((edge) =>
    Math.min(edge * step * 2 ** shownSeries().shift, width),
  );
  style.left = `${left}px`;
  style.height = `${heatRows().length * HEAT_ROW - 1}px`;
  style.borderLeftWidth = `${from}px`;
  style.borderRightWidth = `${width - to}px`;
}

const drawHeatmap = remembered(
  () => [heatRows(), element("time").clientWidth, window.devicePixelRatio, isDark()],
  () => {
    const height = heatRows().length * HEAT_ROW;
    const context = freshCanvas("heat", element("time").clientWidth, height + AXIS_HEIGHT);
    heatRows().forEach((row, i) => drawHeatRow(context, row, i * HEAT_ROW));
    drawAxis(context, height);
  },
);

export function showHeatmap() {
  element("time").hidden = !shownBuckets().count;
  if (!shownBuckets().count) return;
  drawHeatmap();
  showRange();
}

/**
 * @param {number} first bucket of the series
 * @param {number} last
 * @returns {string} such as "1.2 s to 3 s"
 */
export function describeBuckets(first, last) {
  const { length } = shownBuckets();
  const end = Math.min((last + 1) * length, shownSeries().heat.length * data.bucket);
  return `${moment(data.start + first * length)} to ${moment(data.start + end)}`;
}

/**
 * @param {number} first bucket of the series
 * @param {number} last
 * @returns {string[][]} for a tooltip
 */
function bucketDetails(first, last) {
  const { shift, unit } = shownSeries();
  const [from, to] = [first << shift, (last + 1) << shift];
  const pauses = data.pauses.filter(([bucket]) => bucket >= from && bucket < to);
  /** @type {(column: number) => number} */
  const sum = (column) => pauses.reduce((total, pause) => total + pause[column], 0);
  const longest = amount(Math.max(...pauses.map((pause) => pause[3])), "nanoseconds");
  const share = percent(Math.min(sum(2) / ((to - from) * data.bucket), 1));
  return heatRows().map(({ name, ink, values, span }) => {
    if (ink === "pause") {
      const total = `${amount(sum(2), "nanoseconds")} (${share}) in ${counted(sum(1), "pause")}`;
      return ["GC pauses", !sum(1) ? "" : sum(1) > 1 ? `${total}, the longest ${longest}` : total];
    }
    let weight = 0;
    for (let i = from / span; i < to / span; i++) weight += values[i] ?? 0;
    return [name, amount(weight, unit)];
  });
}

/**
 * @param {number} first bucket of the series
 * @param {number} last
 * @param {boolean} [isStep]
 */
function chooseBuckets(first, last, isStep) {
  /** @type {(bucket: number) => string} */
  const seconds = (bucket) => String((data.start + bucket * shownBuckets().length) / 1e9);
  change({ from: seconds(first), to: seconds(last + 1) }, isStep);
}

/**
 * Move the range by its own length. Without one, choose the first or the last tenth.
 * @param {number} direction 1 or -1
 */
export function moveRange(direction) {
  const { count, first, last, isPart } = shownBuckets();
  const size = isPart ? last + 1 - first : Math.ceil(count / 10);
  const start = isPart ? first + direction * size : direction > 0 ? 0 : count;
  const kept = clamp(start, 0, count - size);
  if (count) chooseBuckets(kept, kept + size - 1, !isPart);
}

/** @param {number} factor for the length of the range, which keeps its start if it can */
export function scaleRange(factor) {
  const { count, first, last, isPart } = shownBuckets();
  const size = clamp(Math.round((last + 1 - first) * factor), 1, count);
  const start = Math.min(first, count - size);
  if (count) chooseBuckets(start, start + size - 1, !isPart);
}

export function setUpHeatmap() {
  const canvas = element("heat");
  /** @type {(event: MouseEvent) => number} */
  const bucketAt = ({ offsetX }) => {
    const { left, step } = heatArea();
    const bucket = Math.floor((offsetX - left) / step) >> shownSeries().shift;
    return clamp(bucket, 0, shownBuckets().count - 1);
  };
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    if (event.offsetX >= heatArea().left) {
      dragged = [bucketAt(event), bucketAt(event)];
      canvas.setPointerCapture(event.pointerId);
      return;
    }
    const thread = heatRows()[Math.floor(event.offsetY / HEAT_ROW)]?.thread;
    if (thread !== undefined) change({ thread: thread === state.thread ? "" : thread });
  });
  canvas.addEventListener("pointermove", (event) => {
    const isOnName = !dragged && event.offsetX < heatArea().left;
    const row = heatRows()[Math.floor(event.offsetY / HEAT_ROW)];
    canvas.style.cursor = !isOnName ? "crosshair" : row?.thread === undefined ? "" : "pointer";
    if (isOnName) return row ? showTooltip(event, row.name, []) : hideTooltip();
    if (dragged) dragged[1] = bucketAt(event);
    const [first, last] = (dragged && markedBuckets()) ?? [bucketAt(event), bucketAt(event)];
    showRange();
    showTooltip(event, describeBuckets(first, last), bucketDetails(first, last));
  });
  canvas.addEventListener("pointerup", () => {
    const range = dragged && markedBuckets();
    dragged = null;
    if (!range) return;
    // A click chooses one bucket, or else undoes the choice.
    if (range[0] === range[1] && shownBuckets().isPart) change({ from: "", to: "" });
    else chooseBuckets(...range);
  });
  canvas.addEventListener("pointercancel", () => {
    dragged = null;
    showRange();
  });
  canvas.addEventListener("pointerleave", hideTooltip);
}
