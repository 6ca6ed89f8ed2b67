// The cells of the tables that list methods.
import { amount, percent } from "./amounts.js";
import { shownSeries } from "./choice.js";
import { themed } from "./colours.js";
import { add } from "./dom.js";
import { nameParts } from "./labels.js";
import { types } from "./profile.js";
import { describeChange, sharesOf, shownSums } from "./scene.js";
import { frames } from "./stacks.js";

/**
 * @typedef {object} TableColumn
 * @property {string} id for the state
 * @property {string} heading
 * @property {string} style the classes of its cells
 * @property {(method: number) => number | string} value to sort by
 * @property {(cell: HTMLElement, method: number) => void} fill
 */

/**
 * @param {HTMLElement} parent
 * @param {number} frame
 */
export function addName(parent, frame) {
  const [{ name, colour }, isType] = [frames[frame], types[frame] > 0];
  const { type, method, parameters } = nameParts(name);
  const short = isType ? method : type;
  parent.title = name;
  parent.classList.add("fitted");
  add(parent, "i").style.background = themed(colour);
  add(parent, "span", name.slice(0, short), "namespace");
  add(parent, "span", name.slice(short, parameters), "short");
  add(parent, "span", name.slice(parameters), "parameters");
}

/**
 * @param {HTMLElement} cell
 * @param {number} weight
 * @param {number} share
 */
export function fillWeight(cell, weight, share) {
  cell.classList.toggle("quiet", !weight);
  cell.style.setProperty("--share", percent(share));
  add(cell, "span", amount(weight, shownSeries().unit), "quiet");
  add(cell, "span", percent(share));
}

/** @type {TableColumn} */
export const NAME_COLUMN = {
  id: "name",
  heading: "Method",
  style: "name",
  value: (method) => frames[method].name,
  fill: (cell, method) => {
    const { now, before } = shownSums();
    const line = add(cell, "div");
    addName(line, method);
    if (before && !before.total[method]) add(line, "mark", "new", "grown");
    if (before && !now.total[method]) add(line, "mark", "gone", "shrunk");
  },
};

/** @type {TableColumn} */
export const MODULE_COLUMN = {
  id: "module",
  heading: "Module",
  style: "module quiet",
  value: (method) => frames[method].module,
  fill: (cell, method) => (cell.textContent = cell.title = frames[method].module),
};

/**
 * @param {Float64Array} now by method
 * @param {Float64Array} before
 * @returns {(method: number) => number} by how much its share grew
 */
export function growthOf(now, before) {
  const [perWeight, perBefore] = sharesOf(1, 1);
  return (method) => now[method] * perWeight - before[method] * perBefore;
}

/**
 * @param {string} id
 * @param {string} heading
 * @param {Float64Array} now by method
 * @param {Float64Array} [before]
 * @returns {TableColumn[]} one; or for a comparison, three
 */
export function weightColumns(id, heading, now, before) {
  /** @type {(weights: Float64Array, side: number, word: string) => TableColumn} */
  const column = (weights, side, word) => ({
    id: word ? `${id}-${word}` : id,
    heading: `${heading} ${word}`.trim(),
    style: `weight ${word}`,
    value: (method) => weights[method],
    fill: (cell, method) =>
      fillWeight(cell, weights[method], sharesOf(weights[method], weights[method])[side]),
  });
  if (!before) return [column(now, 0, "")];
  const growth = growthOf(now, before);
  /** @type {TableColumn} */
  const difference = {
    id,
    heading: `${heading} ±`,
    style: "change",
    value: (method) => Math.abs(growth(method)),
    fill: (cell, method) => {
      const text = (cell.textContent = describeChange(now[method], before[method]));
      const style = { "+": "grown", "−": "shrunk" }[text[0]];
      cell.classList.add(style && !text.endsWith("?") ? style : "quiet");
    },
  };
  return [column(before, 1, "before"), column(now, 0, "after"), difference];
}

/**
 * @param {Float64Array} now
 * @param {Float64Array} [before]
 * @returns {number[]} the methods that have a weight, heaviest first
 */
export function weightyMethods(now, before) {
  const [perWeight, perBefore] = sharesOf(1, 1);
  const sizes = now.map((weight, i) =>
    Math.max(weight * perWeight, (before?.[i] ?? 0) * perBefore),
  );
  return [...sizes.keys()].filter((method) => sizes[method]).sort((a, b) => sizes[b] - sizes[a]);
}

/**
 * @param {HTMLElement} body
 * @param {number[]} methods
 * @param {Pick<TableColumn, "style" | "fill">[]} columns
 */
export function addRows(body, methods, columns) {
  for (const method of methods) {
    const row = add(body, "tr");
    row.dataset.method = method.toString(36);
    for (const { style, fill } of columns) fill(add(row, "td", "", style), method);
  }
}
