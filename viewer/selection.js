// The samples that are chosen, added up by stack.
import { wholeTree } from "./stacks.js";

/**
 * Arrays by entry, in order of node. An entry is a stack, or a stack in one lane.
 * @typedef {object} Entries
 * @property {import("./stacks.js").Tree} tree
 * @property {number} count
 * @property {Int32Array} node
 * @property {Uint16Array} lane
 * @property {Float64Array} weight
 * @property {Float64Array} before its weight in the baseline
 * @property {number} total
 * @property {number} totalBefore
 */

/**
 * @param {import("./unpack.js").Cells} cells
 * @param {import("./unpack.js").Cells | undefined} old those of the baseline, which are all kept
 * @param {(cell: number) => boolean} isChosen
 * @param {boolean} byLane
 * @returns {Entries}
 */
export function selectEntries(cells, old, isChosen, byLane) {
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
    if (isPastEnd || !isChosen(i)) continue;
    weight[entry(cells.node[i], byLane ? cells.lane[i] : 0)] += cells.weight[i];
    total += cells.weight[i];
  }
  return { tree: wholeTree, count, node, lane, weight, before, total, totalBefore };
}
