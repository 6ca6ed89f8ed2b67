// The routes that a server answered and the calls that it made, as tables that narrow the graph.
import { amount } from "./amounts.js";
import { isNarrowed } from "./choice.js";
import { allSeries } from "./profile.js";
import { addLink, addSection, addTable } from "./sections.js";
import { data, frames } from "./stacks.js";
import { state } from "./state.js";

/**
 * As `report requests --json` has them. What is not known is null.
 * @typedef {Record<"count" | "errors" | "unfinished" | "p50_ns" | "p99_ns" | "total_ns", number | null>} Outcomes
 * @typedef {Outcomes & {route: string, cpu_ns: number | null}} Route
 * @typedef {Outcomes & {kind: string, target: string, route: string | null, method: string | null}} Target
 */

/** @type {(value: number | null, unit: import("./amounts.js").Unit) => string} */
const spellKnown = (value, unit) => (typeof value === "number" ? amount(value, unit) : "–");

/**
 * @param {Outcomes[]} rows
 * @returns {import("./sections.js").Field<Outcomes>[]}
 */
function outcomeFields(rows) {
  /** @type {(heading: string, style: string, key: keyof Outcomes) => import("./sections.js").Field<Outcomes>} */
  const field = (heading, style, key) => [
    heading,
    style,
    (row) => spellKnown(row[key], key.endsWith("_ns") ? "nanoseconds" : "count"),
  ];
  return [
    field("Count", "number", "count"),
    ...(rows.some((row) => row.unfinished)
      ? [field("Unfinished", "number minor", "unfinished")]
      : []),
    field("Errors", "number minor", "errors"),
    field("p50", "number minor", "p50_ns"),
    field("p99", "number", "p99_ns"),
    field("Total", "number minor", "total_ns"),
  ];
}

/** @returns {string} the event that shows waiting best */
function eventOfWaits() {
  return allSeries.some(({ event }) => event === "wall") ? "wall" : state.event;
}

/** @type {(route: Route, cell: HTMLElement) => string | void} */
function fillRoute({ route, cpu_ns }, cell) {
  if (!data.routes.includes(route)) return route;
  const event = state.event === "cpu" && !cpu_ns ? eventOfWaits() : state.event;
  cell.parentElement?.classList.toggle("selected", route === state.route);
  addLink(cell, route, { view: "flame", event, route, zoom: "" });
}

/**
 * A call's time is spent waiting, so it leads to the wall-clock time of the method that makes it.
 * @type {(target: Target, cell: HTMLElement) => string | void}
 */
function fillTarget({ target, method }, cell) {
  const caller = frames.find(({ name }) => name === method)?.method;
  const event = eventOfWaits();
  if (caller === undefined) return target;
  addLink(cell, target, { view: "flame", event, route: "", focus: caller.toString(36), zoom: "" });
}

export function showRequests() {
  const { routes = [], calls = [] } = data.findings;
  const note = isNarrowed() ? "of the whole profile" : "";
  /** @type {import("./sections.js").Field<Route>[]} */
  const routeFields = [
    ...outcomeFields(routes),
    ["CPU", "number minor", ({ cpu_ns }) => spellKnown(cpu_ns, "nanoseconds")],
    ["Route", "name", fillRoute],
  ];
  /** @type {import("./sections.js").Field<Target>[]} */
  const callFields = [
    ...outcomeFields(calls),
    ["Kind", "number minor", ({ kind }) => kind],
    ["Target", "name", fillTarget],
  ];
  if (routes.length) addTable(addSection("routes", "Routes", note), routeFields, routes);
  if (calls.length) addTable(addSection("calls", "Calls", note), callFields, calls);
}
