// The table of methods, and beside it the callers and callees of the selected one.
import { amount, counted, percent, points } from "./amounts.js";
import { themed } from "./colours.js";
import { add, clamp, element } from "./dom.js";
import { nameParts } from "./labels.js";
import { isLabel } from "./methods.js";
import { baseline, frames } from "./profile.js";
import {
  describeWeight,
  methodNumbered,
  remembered,
  sharesOf,
  shownMatches,
  shownSeries,
  shownSums,
} from "./scene.js";
import { change, state } from "./state.js";
import { showStatus } from "./tooltip.js";

/**
 * @typedef {object} TableColumn
 * @property {string} id for the state
 * @property {string} heading
 * @property {(method: number) => number | string} value to sort by
 * @property {(cell: HTMLElement, method: number) => void} fill
 */

/** So many rows are added at a time, as the table is scrolled. */
const PAGE_ROWS = 100;
const MAX_NEIGHBOURS = 200;

/** @type {TableColumn} */
const MODULE_COLUMN = {
  id: "module",
  heading: "Module",
  value: (method) => frames[method][1],
  fill: (cell, method) => {
    cell.textContent = cell.title = frames[method][1];
    cell.className = "module quiet";
  },
};

const tableBody = element("listed");
const hasModules = frames.some(([, module]) => module);

/**
 * @param {HTMLElement} cell
 * @param {number} method
 */
function fillName(cell, method) {
  const [name, , , colour] = frames[method];
  const { type, parameters } = nameParts(name);
  const line = add(cell, "div");
  cell.className = "name";
  cell.title = name;
  add(line, "i").style.background = themed(colour);
  add(line, "span", name.slice(0, type), "namespace");
  add(line, "span", name.slice(type, parameters), "short");
  add(line, "span", name.slice(parameters), "parameters");
}

/**
 * @param {HTMLElement} cell
 * @param {number} weight
 * @param {number} share
 */
function fillWeight(cell, weight, share) {
  cell.className = weight ? "weight" : "weight quiet";
  cell.style.setProperty("--share", percent(share));
  add(cell, "span", amount(weight, shownSeries().unit), "quiet");
  add(cell, "span", percent(share));
}

/**
 * @param {string} id
 * @param {string} heading
 * @param {Float64Array} now by method
 * @param {Float64Array} [before]
 * @returns {TableColumn[]} one; or for a comparison, three
 */
function weightColumns(id, heading, now, before) {
  /** @type {(method: number) => [number, number]} */
  const shares = (method) => sharesOf(now[method], before?.[method] ?? 0);
  /** @type {(weights: Float64Array, side: number, word: string) => TableColumn} */
  const column = (weights, side, word) => ({
    id: word ? `${id}-${word}` : id,
    heading: `${heading} ${word}`.trim(),
    value: (method) => weights[method],
    fill: (cell, method) => fillWeight(cell, weights[method], shares(method)[side]),
  });
  if (!before) return [column(now, 0, "")];
  /** @type {(method: number) => number} */
  const growth = (method) => shares(method)[0] - shares(method)[1];
  /** @type {TableColumn["fill"]} */
  const fill = (cell, method) => {
    cell.textContent = points(growth(method));
    cell.className = `change ${{ "+": "grown", "−": "shrunk" }[cell.textContent[0]] ?? "quiet"}`;
  };
  const value = (/** @type {number} */ method) => Math.abs(growth(method));
  return [
    column(before, 1, "before"),
    column(now, 0, "after"),
    { id, heading: "Change", value, fill },
  ];
}

/** @returns {boolean} */
function listsTypes() {
  return state.rows === "types" && shownSeries().hasTypes;
}

/** @returns {TableColumn[]} */
function tableColumns() {
  const { now, before } = shownSums();
  return [
    ...(listsTypes() ? [] : weightColumns("self", "Self", now.self, before?.self)),
    ...weightColumns("total", "Total", now.total, before?.total),
    {
      id: "name",
      heading: listsTypes() ? "Type" : "Method",
      value: (method) => frames[method][0],
      fill: fillName,
    },
    ...(hasModules ? [MODULE_COLUMN] : []),
  ];
}

/** @returns {{id: string, isReversed: boolean}} */
function sorting() {
  const id = state.sort.replace(/^-/, "");
  if (tableColumns().some((column) => column.id === id)) {
    return { id, isReversed: id !== state.sort };
  }
  return { id: listsTypes() ? "total" : "self", isReversed: false };
}

/**
 * @param {Float64Array} now
 * @param {Float64Array} [before]
 * @returns {number[]} the methods that have a weight, heaviest first
 */
function weightyMethods(now, before) {
  const sizes = now.map((weight, method) => Math.max(...sharesOf(weight, before?.[method] ?? 0)));
  return [...sizes.keys()].filter((method) => sizes[method]).sort((a, b) => sizes[b] - sizes[a]);
}

/** The methods of the table, in its order. Numbers fall and names rise, unless it is reversed. */
const tableMethods = remembered(
  () => [shownSums(), shownMatches(), state.sort, listsTypes()],
  () => {
    const [{ now, before }, matches, { id, isReversed }] = [shownSums(), shownMatches(), sorting()];
    const { value } = /** @type {TableColumn} */ (tableColumns().find((each) => each.id === id));
    const { hasTypes } = shownSeries();
    const sign = (id === "name" || id === "module") === isReversed ? -1 : 1;
    return weightyMethods(now.total, before?.total)
      .filter((method) => !hasTypes || isLabel(method) === listsTypes())
      .filter((method) => !matches || matches.frames[method])
      .map((method) => ({ method, key: value(method) }))
      .sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key)))
      .map(({ method }) => method);
  },
);

/** @returns {number} the selected method, or else the first; -1 if there is none */
export function tableMethod() {
  return methodNumbered(state.method) < 0
    ? (tableMethods()[0] ?? -1)
    : methodNumbered(state.method);
}

/**
 * @param {HTMLElement} body
 * @param {number[]} methods
 * @param {Pick<TableColumn, "fill">[]} columns
 */
function addRows(body, methods, columns) {
  for (const method of methods) {
    const row = add(body, "tr");
    row.dataset.method = method.toString(36);
    for (const { fill } of columns) fill(add(row, "td"), method);
  }
}

/** @param {number} count of rows that the table is to have, if there are so many methods */
function growTable(count) {
  addRows(tableBody, tableMethods().slice(tableBody.childElementCount, count), tableColumns());
}

const fillTable = remembered(
  () => [tableMethods(), document.documentElement.dataset.theme],
  () => {
    const { id, isReversed } = sorting();
    const headings = element("headings");
    const hadFocus = headings.contains(document.activeElement);
    headings.replaceChildren();
    for (const column of tableColumns()) {
      const isText = column.id === "name" || column.id === "module";
      const kind = isText ? column.id : column.heading === "Change" ? "change" : "weight";
      const cell = add(headings, "th", "", kind);
      const button = add(cell, "button", column.heading);
      const sort = column.id === id && !isReversed ? `-${id}` : column.id;
      button.addEventListener("click", () => change({ sort }));
      if (column.id !== id) continue;
      cell.ariaSort = isText === isReversed ? "descending" : "ascending";
      if (hadFocus) button.focus();
    }
    tableBody.replaceChildren();
    element("listing").scrollTop = 0;
    growTable(PAGE_ROWS);
  },
);

/**
 * @param {"callers" | "callees"} side
 * @param {number} method
 */
function showNeighbours(side, method) {
  const [now, before] = [shownSums().now[side](method), shownSums().before?.[side](method)];
  const methods = weightyMethods(now, before);
  const columns = [...weightColumns("", "", now, before), { fill: fillName }];
  element(side).replaceChildren();
  addRows(element(side), methods.slice(0, MAX_NEIGHBOURS), columns);
  element(`${side}-count`).textContent =
    methods.length > MAX_NEIGHBOURS
      ? `${MAX_NEIGHBOURS} of ${amount(methods.length, "count")}`
      : String(methods.length);
  for (const row of element(side).querySelectorAll("tr")) row.tabIndex = 0;
}

/** @param {number} method */
function showDetails(method) {
  const { now, before } = shownSums();
  element("details").hidden = method < 0;
  if (method < 0) return;
  element("selected").textContent = frames[method][0];
  for (const side of /** @type {const} */ (["self", "total"])) {
    element(side).textContent = describeWeight(now[side][method], before?.[side][method] ?? 0);
  }
  element("callees-heading").textContent = shownSeries().hasTypes ? "Callees and types" : "Callees";
  showNeighbours("callers", method);
  showNeighbours("callees", method);
}

export function showTable() {
  const method = tableMethod();
  const index = tableMethods().indexOf(method);
  fillTable();
  // A row far down is not worth the thousands before it.
  if (index < tableBody.childElementCount + 5 * PAGE_ROWS) growTable(index + PAGE_ROWS / 2);
  tableBody.querySelector(".selected")?.classList.remove("selected");
  tableBody.children[index]?.classList.add("selected");
  if (state.method) tableBody.children[index]?.scrollIntoView({ block: "nearest" });
  showDetails(method);
  showStatus(
    counted(tableMethods().length, listsTypes() ? "type" : "method") +
      (baseline ? ". Changes are in percentage points of each profile's total." : ""),
  );
  element("more").textContent = "";
  element("empty").hidden = tableMethods().length > 0;
}

/** @param {number} step in rows */
export function moveInTable(step) {
  const methods = tableMethods();
  const method = methods[clamp(methods.indexOf(tableMethod()) + step, 0, methods.length - 1)];
  if (method !== undefined) change({ method: method.toString(36) }, false);
}

/** @param {string} view the graph to show all calls of the selected method in */
export function graphSelected(view) {
  if (tableMethod() >= 0) change({ view, focus: tableMethod().toString(36), zoom: "" });
}

export function setUpTable() {
  const listing = element("listing");
  /** @param {Event} event */
  const select = (event) => {
    const method = /** @type {Element} */ (event.target).closest("tr")?.dataset.method;
    if (!method) return;
    event.stopPropagation();
    change({ method });
  };
  element("table").addEventListener("click", select);
  element("details").addEventListener("keydown", (event) => event.key === "Enter" && select(event));
  tableBody.addEventListener("dblclick", () => graphSelected("flame"));
  element("graph-callers").addEventListener("click", () => graphSelected("inverted"));
  element("graph-callees").addEventListener("click", () => graphSelected("flame"));
  listing.addEventListener("scroll", () => {
    const isNearEnd = listing.scrollTop + 2 * listing.clientHeight > listing.scrollHeight;
    if (isNearEnd) growTable(tableBody.childElementCount + PAGE_ROWS);
  });
}
