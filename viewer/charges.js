// Samples added up by the innermost method of the application in each, as src/model/charges.c does.
import { chargedOutside, isIdle } from "./profile.js";
import { calleeTowards, findInnermost, frames, ownMethods } from "./stacks.js";

/** A call is worth naming if it takes this share of its caller's weight. */
const CALLEE_SHARE = 0.25;

/**
 * @typedef {object} Charged
 * @property {number} method
 * @property {number} weight
 * @property {number} callee the heaviest, if it matters; else -1
 * @property {number} calleeWeight
 * @property {string} line that makes that call most, or else weighs most
 */

/** @typedef {{frame: number, callee: number, weight: number}} Call */

/**
 * @template Key
 * @param {Call[]} calls
 * @param {(call: Call) => Key} keyOf
 * @returns {[key: Key, weight: number]} the heaviest
 */
function heaviestBy(calls, keyOf) {
  /** @type {Map<Key, number>} */
  const sums = new Map();
  for (const call of calls) sums.set(keyOf(call), (sums.get(keyOf(call)) ?? 0) + call.weight);
  return [...sums].reduce((most, sum) => (sum[1] > most[1] ? sum : most));
}

export class Charges {
  /**
   * @param {import("./selection.js").Entries} entries of the whole tree
   * @param {boolean} leavesOutIdle
   */
  constructor(entries, leavesOutIdle) {
    const innermost = findInnermost(entries.tree, ownMethods);
    this.entries = entries;
    this.innermost = innermost;
    /** By entry: the method that it is charged to, or -1. */
    this.methods = new Int32Array(entries.count).fill(-1);
    /** By method. */
    this.weights = new Float64Array(frames.length);
    this.idle = 0;
    for (let entry = 0; entry < entries.count; entry++) {
      const leaf = entries.node[entry];
      const frame = innermost[leaf] ? entries.tree.frame[innermost[leaf]] : chargedOutside(leaf);
      if (leavesOutIdle && isIdle(leaf)) {
        this.idle += entries.weight[entry];
      } else if (frame >= 0) {
        this.methods[entry] = frames[frame].method;
        this.weights[frames[frame].method] += entries.weight[entry];
      }
    }
    /** Without the idle. */
    this.total = entries.total - this.idle;
  }

  /**
   * @param {boolean} isOwn
   * @returns {number[]} the application's methods or the others, heaviest first
   */
  ranked(isOwn) {
    const { weights } = this;
    return [...weights.keys()]
      .filter((method) => weights[method] && frames[method].isOwn === isOwn)
      .sort((a, b) => weights[b] - weights[a]);
  }

  /**
   * @param {number} method
   * @returns {Charged}
   */
  explain(method) {
    const [{ tree, node, weight: weights }, weight] = [this.entries, this.weights[method]];
    /** @type {Call[]} */
    const calls = [];
    for (let entry = 0; frames[method].isOwn && entry < this.methods.length; entry++) {
      if (this.methods[entry] !== method) continue;
      const caller = this.innermost[node[entry]];
      const callee = tree.method[calleeTowards(tree, caller, node[entry])];
      calls.push({ frame: tree.frame[caller], callee, weight: weights[entry] });
    }
    if (!calls.length) return { method, weight, callee: -1, calleeWeight: 0, line: "" };
    const [heaviest, calleeWeight] = heaviestBy(calls, (call) => call.callee);
    const callee = calleeWeight < CALLEE_SHARE * weight ? -1 : heaviest;
    const making = calls.filter((call) => callee < 0 || call.callee === callee);
    const [line] = heaviestBy(making, ({ frame }) => frames[frame].line);
    return { method, weight, callee, calleeWeight, line };
  }
}
