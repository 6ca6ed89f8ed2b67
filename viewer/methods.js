// What each method weighs, and who calls whom. A stack counts once, however often it recurses.
import { data, frames, methodOf, tree } from "./profile.js";

/**
 * @param {number} frame
 * @returns {boolean} whether it is not code: the type of an allocation, say
 */
export function isLabel(frame) {
  return frames[frame]?.[2] === data.labelKind;
}

/** The sums of one side of a comparison, or of a whole profile. */
export class MethodSums {
  /**
   * @param {import("./selection.js").Entries} entries
   * @param {Float64Array} weights of the entries
   * @param {boolean} hasTypes a label on top of a stack is a type, and its caller keeps the weight
   */
  constructor(entries, weights, hasTypes) {
    const { parent } = tree;
    /** By node, with all that it calls. */
    this.nodes = new Float64Array(parent.length);
    /** By method. */
    this.self = new Float64Array(frames.length);
    for (let entry = 0; entry < entries.count; entry++) {
      const node = entries.node[entry];
      this.nodes[node] += weights[entry];
      if (node) this.self[methodOf[node]] += weights[entry];
      if (hasTypes && parent[node] && isLabel(methodOf[node])) {
        this.self[methodOf[parent[node]]] += weights[entry];
      }
    }
    for (let node = parent.length - 1; node; node--) this.nodes[parent[node]] += this.nodes[node];
    this.total = this.sum((node) => methodOf[node]);
  }

  /**
   * @param {(node: number) => number} methodFor the method that a node counts for, or -1
   * @returns {Float64Array} by method
   */
  sum(methodFor) {
    const { nodes } = this;
    const { end } = tree;
    const sums = new Float64Array(frames.length);
    const countedUpTo = new Int32Array(frames.length);
    for (let node = 1; node < nodes.length; node = nodes[node] ? node + 1 : end[node]) {
      const method = methodFor(node);
      if (method < 0 || node < countedUpTo[method]) continue;
      sums[method] += nodes[node];
      countedUpTo[method] = end[node];
    }
    return sums;
  }

  /**
   * @param {number} method
   * @returns {Float64Array} by method: the weight of the stacks in which it calls `method`
   */
  callers(method) {
    return this.sum((node) => (methodOf[node] === method ? methodOf[tree.parent[node]] : -1));
  }

  /**
   * @param {number} method
   * @returns {Float64Array} by method: the weight of the stacks in which `method` calls it
   */
  callees(method) {
    return this.sum((node) => (methodOf[tree.parent[node]] === method ? methodOf[node] : -1));
  }
}
