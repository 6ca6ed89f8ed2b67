// The summary of a heap snapshot: suspects, types, and the paths from roots that hold them.
import { amount, percent } from "./amounts.js";
import { add } from "./dom.js";
import { addLink, addSection, addTable } from "./sections.js";

/**
 * What src/report/heap.c writes. A comparison has the members from `holders` on.
 * @typedef {object} HeapFindings
 * @property {number} bytes
 * @property {number} objects
 * @property {(HeldGroup & {count: number, retained_bytes: number})[]} [suspects]
 * @property {HeapType[]} [types]
 * @property {{name: string, holders: (HeldGroup & {count: number, bytes: number})[]}[]} [paths]
 * @property {(HeldGroup & {count_change: number, retained_bytes_change: number})[]} [holders]
 * @property {TypeChange[]} [grew]
 * @property {TypeChange[]} [shrank]
 */

/** @typedef {{name: string, path: string[]}} HeldGroup */
/** @typedef {{name: string, count: number, bytes: number, retained_bytes: number}} HeapType */
/** @typedef {{name: string} & Record<`${"count" | "bytes" | "retained_bytes"}_${"before" | "after"}`, number>} TypeChange */

/**
 * @param {Element} parent
 * @param {string} name of a type
 */
function addTypeLink(parent, name) {
  addLink(parent, name, { view: "flame", search: name, regex: "", mine: "", focus: "", zoom: "" });
}

/**
 * @param {Element} list
 * @param {string} figures
 * @param {HeldGroup} group
 */
function addHeld(list, figures, { name, path }) {
  const item = add(list, "li", `${figures} `);
  addTypeLink(item, name);
  const steps = add(item, "ol", "", "path");
  for (const step of path) add(steps, "li", step);
}

/** @type {(count: number) => string} */
const spellCount = (count) => amount(count, "count");

/** @param {HeapFindings} heap */
function showSnapshot({ bytes, objects, suspects = [], types = [], paths = [] }) {
  const whole = `of ${amount(bytes, "bytes")} in ${spellCount(objects)} reachable objects`;
  const section = addSection("suspects", "Suspects", whole);
  if (!suspects.length) add(section, "p", "No one group of objects retains much of the heap.");
  const list = add(section, "ul", "", "findings");
  for (const suspect of suspects) {
    const size = `${amount(suspect.retained_bytes, "bytes")} (${percent(suspect.retained_bytes / bytes)})`;
    addHeld(list, `${size} in ${spellCount(suspect.count)}`, suspect);
  }
  /** @type {(type: HeapType, cell: HTMLElement) => void} */
  const fillPaths = ({ name }, cell) => {
    const details = add(cell, "details");
    add(details, "summary", name);
    const holders = add(details, "ul", "", "findings");
    for (const held of paths.find((of) => of.name === name)?.holders ?? []) {
      addHeld(holders, `${amount(held.bytes, "bytes")} in ${spellCount(held.count)}`, held);
    }
  };
  /** @type {import("./sections.js").Field<HeapType>[]} */
  const fields = [
    ["Retained", "number", (type) => amount(type.retained_bytes, "bytes")],
    ["Own", "number", (type) => amount(type.bytes, "bytes")],
    ["Objects", "number minor", (type) => spellCount(type.count)],
    ["Type", "wrapped", fillPaths],
  ];
  const note = "open one for its paths from the roots";
  const byOwn = [...types].sort((a, b) => b.bytes - a.bytes);
  addTable(addSection("retained-types", "Types by retained size", note), fields, types);
  addTable(addSection("own-types", "Types by own size", note), fields, byOwn);
}

/** @param {HeapFindings} heap */
function showGrowth({ holders = [], grew = [], shrank = [] }) {
  const section = addSection("suspects", "What grew");
  if (!holders.length) add(section, "p", "No one holder has much of the growth.");
  const list = add(section, "ul", "", "findings");
  for (const held of holders) {
    const count = held.count_change ? `${spellCount(held.count_change)} more` : "larger";
    addHeld(list, `${amount(held.retained_bytes_change, "bytes")} in ${count}`, held);
  }
  /** @type {(key: "count" | "bytes" | "retained_bytes") => (type: TypeChange) => string} */
  const changeIn = (key) => (type) => {
    const growth = type[`${key}_after`] - type[`${key}_before`];
    return (growth < 0 ? "−" : "+") + amount(Math.abs(growth), key === "count" ? key : "bytes");
  };
  /** @type {import("./sections.js").Field<TypeChange>[]} */
  const fields = [
    ["Own", "number", changeIn("bytes")],
    ["Objects", "number minor", changeIn("count")],
    ["Retained", "number", changeIn("retained_bytes")],
    ["Type", "wrapped", ({ name }, cell) => addTypeLink(cell, name)],
  ];
  if (grew.length) addTable(addSection("grew", "Types that grew"), fields, grew);
  if (shrank.length) addTable(addSection("shrank", "Types that shrank"), fields, shrank);
}

/** @param {HeapFindings} heap */
export function showHeap(heap) {
  (heap.suspects ? showSnapshot : showGrowth)(heap);
}
