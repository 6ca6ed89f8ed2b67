// The panel beside the table: the lines, callers and callees of the selected method.
import { amount } from "./amounts.js";
import { shownSeries } from "./choice.js";
import { addRows, NAME_COLUMN, weightColumns, weightyMethods } from "./columns.js";
import { element } from "./dom.js";
import { types } from "./profile.js";
import { describeWeight, shownSums } from "./scene.js";
import { frames } from "./stacks.js";

const MAX_NEIGHBOURS = 200;
const MAX_LINES = 8;

/** @type {Record<string, string>} by event */
const OWNERS_OF_TYPES = { alloc: "Allocated by", exception: "Thrown by", lock: "Waited for by" };

/** @type {Pick<import("./columns.js").TableColumn, "style" | "fill">} */
const LINE_COLUMN = {
  style: "name",
  fill: (cell, frame) => (cell.textContent = frames[frame].line || "[no line]"),
};

/**
 * @param {Float64Array} weights by frame
 * @returns {Float64Array} the same, with one frame for each line; all 0 if none has a line
 */
function joinLines(weights) {
  const joined = new Float64Array(weights.length);
  /** @type {Map<string, number>} */
  const firsts = new Map();
  weights.forEach((weight, frame) => {
    if (!weight) return;
    if (!firsts.has(frames[frame].line)) firsts.set(frames[frame].line, frame);
    joined[firsts.get(frames[frame].line) ?? frame] += weight;
  });
  return [...firsts.keys()].some(Boolean) ? joined : joined.fill(0);
}

/**
 * @param {keyof import("./methods.js").Breakdown} part
 * @param {Float64Array} now
 * @param {Float64Array} [before]
 */
function showPart(part, now, before) {
  const [methods, body] = [weightyMethods(now, before), element(part)];
  const [last, limit] = part === "lines" ? [LINE_COLUMN, MAX_LINES] : [NAME_COLUMN, MAX_NEIGHBOURS];
  const count = amount(methods.length, "count");
  element(`${part}-part`).hidden = !methods.length;
  element(`${part}-count`).textContent = methods.length > limit ? `${limit} of ${count}` : count;
  body.replaceChildren();
  addRows(body, methods.slice(0, limit), [...weightColumns("", "", now, before), last]);
  for (const row of body.querySelectorAll("tr")) {
    if (part === "lines") delete row.dataset.method;
    else row.tabIndex = 0;
  }
}

/** @param {number} method or -1 for none */
export function showDetails(method) {
  element("details").hidden = method < 0;
  if (method < 0) return;
  const { now, before } = shownSums();
  const [parts, old] = [now.breakDown(method), before?.breakDown(method)];
  element("selected").textContent = frames[method].name;
  for (const side of /** @type {const} */ (["self", "total"])) {
    element(side).textContent = describeWeight(now[side][method], before?.[side][method] ?? 0);
  }
  element("self-row").hidden = element("graph-callees").hidden = types[method] > 0;
  element("owners-heading").textContent =
    (types[method] && OWNERS_OF_TYPES[shownSeries().event]) || "Reached from";
  showPart("lines", joinLines(parts.lines));
  for (const part of /** @type {const} */ (["owners", "callers", "types", "callees"])) {
    showPart(part, parts[part], old?.[part]);
  }
  // They say nothing new of the application's own methods, or of what only those call.
  const areCallers = parts.owners.every((weight, owner) => weight === parts.callers[owner]);
  if (frames[method].isOwn || (areCallers && !types[method])) element("owners-part").hidden = true;
  else if (areCallers) element("callers-part").hidden = true;
}
