// A metric, such as CPU or the heap's size, as a row on the heatmap's time axis.
import { amount, moment } from "./amounts.js";
import { styleValue } from "./dom.js";

/**
 * What src/format/html/timeline.c writes.
 * @typedef {object} Metric
 * @property {string} label
 * @property {"count" | "bytes" | "percent"} unit
 * @property {number} limit 0 if it has none
 * @property {[start: number, end: number, mean: number, max: number, weight: number][]} points
 */

const METRIC_ROW = 20;

/** A limit that is further than this many times the peak would flatten the curve. */
const NEAR_LIMIT = 2;

/** A reading stands for the time since the last, unless that is this many times the usual. */
const GAP_STEPS = 2.5;

/**
 * @param {Metric} metric
 * @returns {import("./heatrows.js").HeatRow}
 */
export function metricRow({ label, unit, limit, points: readings }) {
  /** @type {(value: number) => string} */
  const spell = (value) =>
    unit === "percent" ? `${Number(value.toFixed(1))}%` : amount(Math.round(value), unit);
  const gaps = readings.map(([, end], i) => end - (readings[i - 1]?.[1] ?? end));
  // Readings that are taken at collections come in bursts, so the median would be too short.
  const usualGap = [...gaps].sort((a, b) => a - b)[Math.floor(0.9 * (gaps.length - 1))];
  const spans = readings.map(([start, end, mean, max, weight], i) => {
    const from = gaps[i] <= GAP_STEPS * usualGap ? Math.min(start, end - gaps[i]) : start;
    return { from, to: end, isInstant: start === end, mean, max, weight };
  });
  const peak = Math.max(...spans.map(({ max }) => max));
  const showsLimit = limit > 0 && limit <= NEAR_LIMIT * peak;
  const most = Math.max(peak, showsLimit ? limit : 0) || 1;
  return {
    name: `${label} ≤ ${spell(peak)}`,
    hint: `Its peak${limit ? `; the limit is ${spell(limit)}` : ""}`,
    height: METRIC_ROW,
    draw(context, xOf, bottom) {
      /** @type {(value: number) => number} */
      const yOf = (value) => bottom - 1 - Math.round((value / most) * (METRIC_ROW - 4));
      context.fillStyle = styleValue("metric");
      for (const { from, to, mean, max } of spans) {
        const [x, width] = [xOf(from), Math.max(xOf(to) - xOf(from), 1)];
        context.globalAlpha = 0.25;
        context.fillRect(x, yOf(max), width, bottom - yOf(max));
        context.globalAlpha = 1;
        context.fillRect(x, yOf(mean) - 0.5, width, 1.5);
      }
      context.fillStyle = styleValue("grown");
      for (let x = xOf(0); showsLimit && x < xOf(Infinity); x += 8) {
        context.fillRect(x, yOf(limit), 4, 1);
      }
    },
    describe(from, to) {
      const within = spans.filter((span) => span.to > from && span.from < to);
      const weight = within.reduce((sum, span) => sum + span.weight, 0);
      if (!within.length) return [label, "not recorded"];
      const mean = within.reduce((sum, span) => sum + span.mean * span.weight, 0) / (weight || 1);
      const highest = spell(Math.max(...within.map(({ max }) => max)));
      const [first, last] = [within[0].from, within[within.length - 1].to];
      const isOneReading = within.length === 1 && within[0].isInstant;
      const span = first < from || last > to ? `over ${moment(first)} to ${moment(last)}` : "";
      const parts = [
        spell(mean) + (limit ? ` of ${spell(limit)}` : ""),
        highest === spell(mean) ? "" : `at most ${highest}`,
        isOneReading ? `at ${moment(last)}` : span,
      ];
      return [label, parts.filter(Boolean).join(", ")];
    },
  };
}
