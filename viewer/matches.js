// Where the frames that a search has found lie in a graph, and what they weigh.
import { amount } from "./amounts.js";
import { findInnermost, findOutermost, frames, onlyMethod } from "./stacks.js";

/** @typedef {import("./boxes.js").Box} Box */

/** Steps go through this many of the widest matches. Inverted, there can be millions. */
const MAX_STEPS = 500;

export class Matches {
  /**
   * @param {import("./selection.js").Entries} entries
   * @param {Uint8Array} keys 1 for each key of a box that was found
   * @param {Pick<import("./boxes.js").Shape, "isInverted" | "byLane" | "focus">} shape
   */
  constructor(entries, keys, { isInverted, byLane, focus }) {
    const { tree } = entries;
    const found = (isInverted ? findOutermost : findInnermost)(tree, keys);
    const focused = focus < 0 ? null : findOutermost(tree, onlyMethod(focus));
    this.keys = keys;
    this.byLane = byLane;
    /** By node: the row of its stack's last match; 0 for none; -1 if the stack is not shown. */
    this.reach = found.map((match, node) => {
      if (focused && !focused[node]) return -1;
      const first = focused ? tree.depth[focused[node]] : isInverted ? tree.depth[node] : 1;
      return match && Math.max((tree.depth[match] - first) * (isInverted ? -1 : 1) + 1, 0);
    });
    this.weight = 0;
    this.before = 0;
    for (let entry = 0; entry < entries.count; entry++) {
      if (!this.has(entries.node[entry], entries.lane[entry])) continue;
      this.weight += entries.weight[entry];
      this.before += entries.before[entry];
    }
    /** @type {Box[] | null} */
    this.steps = null;
  }

  /**
   * @param {number} node
   * @param {number} lane
   * @returns {boolean} whether that stack shows a match
   */
  has(node, lane) {
    const reach = this.reach[node];
    return reach > 0 || (!reach && this.byLane && this.keys[frames.length + lane] > 0);
  }

  /**
   * @param {import("./boxes.js").Boxes} boxes of the same entries and shape
   * @returns {Box[]} those that match, widest first; one more than the limit if there are more
   */
  list(boxes) {
    if (this.steps) return this.steps;
    const [steps, waiting] = [/** @type {Box[]} */ ([]), [boxes.root]];
    /** @type {(box: Box) => boolean} */
    const leadsOn = (box) =>
      boxes.holds(box, (node) => this.reach[node] > box.depth - Number(this.byLane));
    for (let box; steps.length <= MAX_STEPS && (box = waiting.pop());) {
      if (this.keys[box.key]) steps.push(box);
      if (box.parent && !leadsOn(box)) continue;
      for (const child of [...boxes.open(box)].reverse()) {
        if (child.size && (this.keys[child.key] || leadsOn(child))) insertBySize(waiting, child);
      }
    }
    return (this.steps = steps);
  }

  /**
   * @param {import("./boxes.js").Boxes} boxes
   * @param {Box} from
   * @param {number} step 1 for the next narrower match, -1 for the one before; both go round
   * @returns {Box | undefined}
   */
  next(boxes, from, step) {
    const steps = this.list(boxes).slice(0, MAX_STEPS);
    const place = steps.indexOf(from);
    return steps.at(place < 0 ? Math.min(step, 0) : (place + step) % steps.length);
  }

  /**
   * @param {import("./boxes.js").Boxes} boxes
   * @param {Box} box
   * @returns {string} such as "2 of 3"; empty if it is none of the steps
   */
  placeOf(boxes, box) {
    const steps = this.keys[box.key] ? this.list(boxes) : [];
    const place = steps.indexOf(box) + 1;
    const count = steps.length > MAX_STEPS ? `over ${MAX_STEPS}` : amount(steps.length, "count");
    return place ? `${place} of ${count}` : "";
  }
}

/**
 * @param {Box[]} sorted narrowest first
 * @param {Box} box goes after its equals
 */
function insertBySize(sorted, box) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle].size <= box.size) low = middle + 1;
    else high = middle;
  }
  sorted.splice(low, 0, box);
}
