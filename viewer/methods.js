// What each method weighs, and who calls whom. A stack counts once, however often it recurses.
import { types } from "./profile.js";
import {
  calleeTowards,
  findInnermost,
  findOutermost,
  frames,
  onlyMethod,
  ownMethods,
} from "./stacks.js";

/**
 * How the stacks that have one method divide. Each is by method, but for `lines`.
 * @typedef {object} Breakdown
 * @property {Float64Array} callers of its outermost call
 * @property {Float64Array} owners the innermost of the application's methods among those above that
 * @property {Float64Array} callees of its innermost call; with its self weight, they make its total
 * @property {Float64Array} types of its self weight
 * @property {Float64Array} lines by frame: where its innermost call was
 */

/** The sums of one side of a comparison, or of a whole profile. */
export class MethodSums {
  /**
   * @param {import("./selection.js").Entries} entries
   * @param {Float64Array} weights of the entries
   */
  constructor(entries, weights) {
    const { parent, method, end } = entries.tree;
    const nodes = new Float64Array(parent.length);
    this.entries = entries;
    this.weights = weights;
    /** By method. The one under a type keeps the weight. */
    this.self = new Float64Array(frames.length);
    this.total = new Float64Array(frames.length);
    for (let entry = 0; entry < entries.count; entry++) {
      const node = entries.node[entry];
      nodes[node] += weights[entry];
      if (node) this.self[method[types[method[node]] ? parent[node] : node]] += weights[entry];
    }
    for (let node = parent.length - 1; node; node--) nodes[parent[node]] += nodes[node];
    const countedUpTo = new Int32Array(frames.length);
    for (let node = 1; node < nodes.length; node = nodes[node] ? node + 1 : end[node]) {
      if (node < countedUpTo[method[node]]) continue;
      this.total[method[node]] += nodes[node];
      countedUpTo[method[node]] = end[node];
    }
  }

  /**
   * @param {number} chosen a method
   * @returns {Breakdown}
   */
  breakDown(chosen) {
    const { entries, weights } = this;
    const { tree } = entries;
    const outermost = findOutermost(tree, onlyMethod(chosen));
    const innermost = findInnermost(tree, onlyMethod(chosen));
    const own = findInnermost(tree, ownMethods);
    const [callers, owners, callees, typed, lines] = [0, 0, 0, 0, 0].map(
      () => new Float64Array(frames.length),
    );
    for (let entry = 0; entry < entries.count; entry++) {
      const [leaf, weight] = [entries.node[entry], weights[entry]];
      if (!outermost[leaf]) continue;
      const caller = tree.parent[outermost[leaf]];
      const callee = tree.method[calleeTowards(tree, innermost[leaf], leaf)];
      if (caller) callers[tree.method[caller]] += weight;
      if (own[caller]) owners[tree.method[own[caller]]] += weight;
      if (callee >= 0) (types[callee] ? typed : callees)[callee] += weight;
      lines[tree.frame[innermost[leaf]]] += weight;
    }
    return { callers, owners, callees, types: typed, lines };
  }
}
