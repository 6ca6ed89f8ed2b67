// Quantities as people read them.

/** @typedef {"nanoseconds" | "bytes" | "count"} Unit */

const UNIT_NAMES = {
  nanoseconds: [" ns", " µs", " ms", " s"],
  bytes: [" B", " kB", " MB", " GB", " TB"],
  count: [""],
};
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const HUNDREDTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

/**
 * @param {number} weight
 * @param {Unit} unit
 * @returns {string} such as "1.25 s"
 */
export function amount(weight, unit) {
  const names = UNIT_NAMES[unit];
  let [value, step] = [weight, 0];
  for (; value >= 999.5 && step + 1 < names.length; step++) value /= 1000;
  return weight ? (step && value < 100 ? HUNDREDTHS : WHOLE).format(value) + names[step] : "0";
}

/**
 * @param {number} share from 0 to 1
 * @returns {string}
 */
export function percent(share) {
  return `${(100 * share).toFixed(2)}%`;
}

/**
 * @param {number} change of a share
 * @returns {string} in percentage points, such as "+1.25"
 */
export function points(change) {
  const digits = Math.abs(100 * change).toFixed(2);
  return Number(digits) ? `${change > 0 ? "+" : "−"}${digits}` : digits;
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string}
 */
export function counted(count, noun) {
  return `${WHOLE.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} ns since the trace began
 * @returns {string} such as "2.5 s" or "1:02:30"
 */
export function moment(ns) {
  const ms = Math.round(ns / 1e6);
  if (ms < 60_000) return `${ms / 1000} s`;
  const [hours, minutes] = [Math.floor(ms / 3_600_000), Math.floor(ms / 60_000) % 60];
  const seconds = `${ms % 60_000 < 10_000 ? "0" : ""}${(ms % 60_000) / 1000}`;
  return `${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${seconds}`;
}
