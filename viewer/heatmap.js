// The time axis under the heatmap's rows, and the range that is chosen on it.
import { moment } from "./amounts.js";
import { shownBuckets, shownGroup, shownSeries } from "./choice.js";
import { isDark } from "./colours.js";
import { clamp, element, freshCanvas, styleValue } from "./dom.js";
import { heatRows } from "./heatrows.js";
import { cutToFit } from "./labels.js";
import { data } from "./stacks.js";
import { change, remembered } from "./state.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @typedef {import("./heatrows.js").HeatRow} HeatRow */

const AXIS_HEIGHT = 16;
const MIN_TICK_GAP = 70;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const TICK_STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500, ...TICK_SECONDS.map((s) => s * 1000)];

/** @type {[number, number] | null} the buckets from where a drag began to where it is */
let dragged = null;

/** @returns {number} of all rows */
function heatHeight() {
  return heatRows().reduce((sum, { height }) => sum + height, 0);
}

/**
 * @param {number} y
 * @returns {HeatRow | undefined}
 */
function heatRowAt(y) {
  return heatRows().find(({ height }) => (y -= height) < 0);
}

/** @returns {{left: number, width: number, step: number}} of the cells; `step` is a page's bucket */
function heatArea() {
  const whole = element("time").clientWidth;
  const left = Math.round(clamp(whole / 7, 112, 210));
  return { left, width: whole - left, step: (whole - left) / shownSeries().heat.length };
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {HeatRow} row
 * @param {number} y
 */
function drawHeatRow(context, { name, height, thread, draw }, y) {
  const { left, width, step } = heatArea();
  const isChosen = thread === (shownGroup()?.id ?? "");
  /** @type {(time: number) => number} */
  const xOf = (time) =>
    Math.round(left + clamp(((time - data.start) / data.bucket) * step, 0, width));
  context.fillStyle = styleValue(isChosen ? "text" : "quiet");
  context.font = `${isChosen ? "600 " : ""}11px ${styleValue("font")}`;
  const short = name.replace(/^Thread (\d+) \((.*)\)$/, "$2 · $1");
  context.fillText(cutToFit(context, short, left - 6), 0, y + height / 2);
  context.fillStyle = styleValue("panel");
  context.fillRect(left, y, width, height - 1);
  draw(context, xOf, y + height - 1);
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
  style.height = `${heatHeight() - 1}px`;
  style.borderLeftWidth = `${from}px`;
  style.borderRightWidth = `${width - to}px`;
}

const drawHeatmap = remembered(
  () => [heatRows(), element("time").clientWidth, window.devicePixelRatio, isDark()],
  () => {
    const context = freshCanvas("heat", element("time").clientWidth, heatHeight() + AXIS_HEIGHT);
    let y = 0;
    for (const row of heatRows()) {
      drawHeatRow(context, row, y);
      y += row.height;
    }
    drawAxis(context, y);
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
 * @returns {[from: number, to: number]} since the trace began
 */
function bucketTimes(first, last) {
  const { length } = shownBuckets();
  const end = Math.min((last + 1) * length, shownSeries().heat.length * data.bucket);
  return [data.start + first * length, data.start + end];
}

/**
 * The last bucket also has whatever ran on past it.
 * @param {number} first bucket of the series
 * @param {number} last
 * @returns {string} such as "1.2 s to 3 s"
 */
export function describeBuckets(first, last) {
  const [from, to] = bucketTimes(first, last).map(moment);
  return `${from} to ${last + 1 < shownBuckets().count ? to : "the end"}`;
}

/**
 * @param {number} first bucket of the series
 * @param {number} last
 * @param {string} [gesture]
 */
function chooseBuckets(first, last, gesture) {
  const [from, to] = bucketTimes(first, last).map((ns) => String(ns / 1e9));
  change({ from, to: last + 1 < shownBuckets().count ? to : "" }, gesture);
}

/**
 * Move the range by its own length. Without one, choose the first or the last tenth.
 * @param {number} direction 1 or -1
 */
export function moveRange(direction) {
  const { count, first, last, isPart } = shownBuckets();
  const size = isPart && last >= first ? last + 1 - first : Math.ceil(count / 10);
  const start = isPart ? first + direction * size : direction > 0 ? 0 : count;
  const kept = clamp(start, 0, count - size);
  if (count) chooseBuckets(kept, kept + size - 1, "range");
}

/** @param {number} factor for the length of the range, which keeps its start if it can */
export function scaleRange(factor) {
  const { count, first, last } = shownBuckets();
  const size = clamp(Math.round((last + 1 - first) * factor), 1, count);
  const start = Math.min(first, count - size);
  if (count) chooseBuckets(start, start + size - 1, "range");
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
    const thread = heatRowAt(event.offsetY)?.thread;
    if (thread !== undefined) change({ thread: thread === shownGroup()?.id ? "" : thread });
  });
  canvas.addEventListener("pointermove", (event) => {
    const isOnName = !dragged && event.offsetX < heatArea().left;
    const row = heatRowAt(event.offsetY);
    canvas.style.cursor = !isOnName ? "crosshair" : row?.thread === undefined ? "" : "pointer";
    if (isOnName) return row ? showTooltip(event, row.name, [["", row.hint ?? ""]]) : hideTooltip();
    if (dragged) dragged[1] = bucketAt(event);
    const [first, last] = (dragged && markedBuckets()) ?? [bucketAt(event), bucketAt(event)];
    showRange();
    const details = heatRows().map(({ describe }) => describe(...bucketTimes(first, last)));
    showTooltip(event, describeBuckets(first, last), details);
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
