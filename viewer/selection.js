// The samples that are chosen by event, thread and time, added up by stack.
import { baseline, methodOf, tree } from "./profile.js";

/**
 * Arrays by entry, in order of node. An entry is a stack, or a stack in one lane.
 * @typedef {object} Entries
 * @property {number} count
 * @property {Int32Array} node
 * @property {Uint16Array} lane
 * @property {Float64Array} weight
 * @property {Float64Array} before its weight in the baseline
 * @property {number} total
 * @property {number} totalBefore
 */

/**
 * @typedef {object} Choice
 * @property {import("./profile.js").Series} series
 * @property {Uint8Array} lanes 1 for each that is kept
 * @property {number} first bucket of the series
 * @property {number} last
 * @property {boolean} byLane
 */

/**
 * @param {Choice} choice
 * @returns {Entries}
 */
export function selectEntries({ series: { cells }, lanes, first, last, byLane }) {
  const old = baseline?.cells;
  const oldCount = old?.node.length ?? 0;
  const room = cells.node.length + oldCount;
  const [node, lane] = [new Int32Array(room), new Uint16Array(room)];
  const [weight, before] = [new Float64Array(room), new Float64Array(room)];
  let [count, total, totalBefore] = [0, 0, 0];

  /** @type {(itsNode: number, itsLane: number) => number} */
  const entry = (itsNode, itsLane) => {
    if (count && node[count - 1] === itsNode && lane[count - 1] === itsLane) return count - 1;
    node[count] = itsNode;
    lane[count] = itsLane;
    return count++;
  };
  for (let i = 0, j = 0; i <= cells.node.length; i++) {
    const isPastEnd = i === cells.node.length;
    for (; old && j < oldCount && (isPastEnd || old.node[j] <= cells.node[i]); j++) {
      before[entry(old.node[j], 0)] += old.weight[j];
      totalBefore += old.weight[j];
    }
    if (isPastEnd || !lanes[cells.lane[i]]) continue;
    if (cells.bucket[i] < first || cells.bucket[i] > last) continue;
    weight[entry(cells.node[i], byLane ? cells.lane[i] : 0)] += cells.weight[i];
    total += cells.weight[i];
  }
  return { count, node, lane, weight, before, total, totalBefore };
}

/**
 * @param {Uint8Array} methods 1 for each that is looked for
 * @returns {Int32Array} by node: the outermost node of its stack that is such a method; else 0
 */
export function findOutermost(methods) {
  const found = new Int32Array(methodOf.length);
  for (let node = 1; node < found.length; node++) {
    if (!methods[methodOf[node]]) continue;
    found.fill(node, node, tree.end[node]);
    node = tree.end[node] - 1;
  }
  return found;
}
