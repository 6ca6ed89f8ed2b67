// The table of methods.
import { counted } from "./amounts.js";
import { shownSeries } from "./choice.js";
import {
  addRows,
  growthOf,
  MODULE_COLUMN,
  NAME_COLUMN,
  weightColumns,
  weightyMethods,
} from "./columns.js";
import { showDetails } from "./details.js";
import { add, clamp, element } from "./dom.js";
import { baseline, types } from "./profile.js";
import { methodNumbered, shownSearch, shownSums } from "./scene.js";
import { data, frames } from "./stacks.js";
import { change, remembered, state } from "./state.js";
import { showStatus } from "./tooltip.js";

/** @typedef {import("./columns.js").TableColumn} TableColumn */

/** So many rows are added at a time, as the table is scrolled. */
const PAGE_ROWS = 100;

/** A smaller change of a share prints as 0.00. */
const MIN_GROWTH = 0.00005;

const tableBody = element("listed");
const hasModules = frames.some(({ module }) => module);

/** @returns {boolean} */
function listsTypes() {
  return state.rows === "types" && shownSeries().hasTypes;
}

/** @returns {string} what a row is */
function rowNoun() {
  return listsTypes() ? "Type" : data.findings.heap ? "Holder" : "Method";
}

/** @returns {TableColumn[]} */
function tableColumns() {
  const { now, before } = shownSums();
  return [
    ...(listsTypes() ? [] : weightColumns("self", "Self", now.self, before?.self)),
    ...weightColumns("total", "Total", now.total, before?.total),
    { ...NAME_COLUMN, heading: rowNoun() },
    ...(hasModules && !listsTypes() ? [MODULE_COLUMN] : []),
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

/** @returns {(method: number) => boolean} whether it changed as is asked, in what is sorted by */
function changeFilter() {
  const { now, before } = shownSums();
  const sign = { grew: 1, shrank: -1 }[state.changes];
  if (!before || !sign) return () => true;
  const side = listsTypes() || sorting().id.startsWith("total") ? "total" : "self";
  const growth = growthOf(now[side], before[side]);
  return (method) => sign * growth(method) >= MIN_GROWTH;
}

/** The methods of the table, in its order. Numbers fall and names rise, unless it is reversed. */
const tableMethods = remembered(
  () => [shownSums(), shownSearch().found, state.sort, state.changes, listsTypes()],
  () => {
    const [{ now, before }, { found }, { id, isReversed }] = [
      shownSums(),
      shownSearch(),
      sorting(),
    ];
    const { value } = /** @type {TableColumn} */ (tableColumns().find((each) => each.id === id));
    const sign = (id === "name" || id === "module") === isReversed ? -1 : 1;
    return weightyMethods(now.total, before?.total)
      .filter((method) => Boolean(types[method]) === listsTypes() && (!found || found[method]))
      .filter(changeFilter())
      .map((method) => ({ method, key: value(method) }))
      .sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key)))
      .map(({ method }) => method);
  },
);

/** @returns {number} the selected method while it has samples here, or else the first; or -1 */
export function tableMethod() {
  const [method, { now, before }] = [methodNumbered(state.method), shownSums()];
  const hasSamples = now.total[method] || before?.total[method];
  return hasSamples && Boolean(types[method]) === listsTypes() ? method : (tableMethods()[0] ?? -1);
}

/**
 * @param {number} method
 * @returns {Partial<import("./state.js").State>} what selects it in the table
 */
export function selecting(method) {
  return { view: "table", method: method.toString(36), rows: types[method] ? "types" : "methods" };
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
      const cell = add(headings, "th", "", column.style);
      const button = add(cell, "button", column.heading);
      const sort = column.id === id && !isReversed ? `-${id}` : column.id;
      button.addEventListener("click", () => change({ sort }));
      if (column.id !== id) continue;
      cell.setAttribute("aria-sort", isText === isReversed ? "descending" : "ascending");
      if (hadFocus) button.focus();
    }
    tableBody.replaceChildren();
    element("listing").scrollTop = 0;
    growTable(PAGE_ROWS);
  },
);

/** Only when another is selected: a list that is sorted anew shows its top. */
const revealSelected = remembered(
  () => [state.method],
  () => tableBody.querySelector(".selected")?.scrollIntoView({ block: "nearest" }),
);

export function showTable() {
  const method = tableMethod();
  const index = tableMethods().indexOf(method);
  fillTable();
  // A row far down is not worth the thousands before it.
  if (index < tableBody.childElementCount + 5 * PAGE_ROWS) growTable(index + PAGE_ROWS / 2);
  tableBody.querySelector(".selected")?.classList.remove("selected");
  tableBody.children[index]?.classList.add("selected");
  revealSelected();
  showDetails(method);
  showStatus(
    counted(tableMethods().length, rowNoun().toLowerCase()) +
      (baseline ? ". Changes are in points of each total; ? marks what may be chance." : ""),
  );
  element("empty").hidden = tableMethods().length > 0;
}

/** @param {number} step in rows */
export function moveInTable(step) {
  const methods = tableMethods();
  const method = methods[clamp(methods.indexOf(tableMethod()) + step, 0, methods.length - 1)];
  if (method !== undefined) change(selecting(method), "rows");
}

/** @param {string} view the graph to show all calls of the selected method in */
export function graphSelected(view) {
  const focus = tableMethod().toString(36);
  if (tableMethod() >= 0) change({ view, focus, zoom: "", invertedZoom: "" });
}

export function setUpTable() {
  const listing = element("listing");
  /** @param {Event} event */
  const select = (event) => {
    const method = /** @type {Element} */ (event.target).closest("tr")?.dataset.method;
    if (!method) return;
    event.stopPropagation();
    change(selecting(methodNumbered(method)));
  };
  element("table").addEventListener("click", select);
  element("details").addEventListener("keydown", (event) => event.key === "Enter" && select(event));
  tableBody.addEventListener("dblclick", () => graphSelected(listsTypes() ? "inverted" : "flame"));
  element("graph-callers").addEventListener("click", () => graphSelected("inverted"));
  element("graph-callees").addEventListener("click", () => graphSelected("flame"));
  listing.addEventListener("scroll", () => {
    const isNearEnd = listing.scrollTop + 2 * listing.clientHeight > listing.scrollHeight;
    if (isNearEnd) growTable(tableBody.childElementCount + PAGE_ROWS);
  });
}
