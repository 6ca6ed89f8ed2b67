// The boxes of a graph, made only when they are looked at: inverted, all of them would be millions.
//
// A box owns a stretch of a list of entries. Each entry has a cursor, which is the node of its
// stack that the box shows. To open a box is to move its cursors one frame on, towards the leaves
// or towards the roots, and to sort its stretch by the methods that they reach.
import { findOutermost, frames, onlyMethod } from "./stacks.js";

/**
 * @typedef {object} Box
 * @property {number} key its method; or frames.length plus its lane; -1 for the root
 * @property {number} frame that of its heaviest entry, which gives its colour; -1 if it is no frame
 * @property {number} heaviest the weight of that entry
 * @property {Box | null} parent
 * @property {number} depth
 * @property {number} start of its entries
 * @property {number} end
 * @property {number} weight
 * @property {number} before
 * @property {number} size its share of the graph's width
 * @property {Box[] | null} children null until it is opened
 */

/**
 * @typedef {object} Shape
 * @property {boolean} isInverted
 * @property {boolean} byLane
 * @property {boolean} byWeight else siblings are in order of name
 * @property {number} focus the method that all stacks are to start from; or -1
 * @property {string} width "before", "after", or else the mean of both
 */

/** @type {(a: Box, b: Box) => number} */
function compareNames(a, b) {
  const [one, other] = [frames[a.key].name, frames[b.key].name];
  return one < other ? -1 : one > other ? 1 : a.key - b.key;
}

export class Boxes {
  /**
   * @param {import("./selection.js").Entries} entries
   * @param {Shape} shape
   */
  constructor(entries, shape) {
    this.entries = entries;
    this.shape = shape;
    const after = shape.width === "before" ? 0 : shape.width === "after" ? 1 : 0.5;
    this.perWeight = (entries.totalBefore ? after : 1) / (entries.total || 1);
    this.perBefore = (1 - after) / (entries.totalBefore || 1);
    /** The entries, as the boxes have sorted them. */
    this.order = new Int32Array(entries.count);
    /** By entry. */
    this.cursors = new Int32Array(entries.count);
    this.spare = new Int32Array(entries.count);
    /** By place in the order: the new child that it goes to, or 0 to stay. */
    this.goals = new Int32Array(entries.count);
    /** By key: its new child, from 1. All 0 but while a box is being opened. */
    this.slots = new Int32Array(frames.length + 0x10000);
    this.root = this.makeRoot();
  }

  /** @returns {Box} */
  makeRoot() {
    const { entries, shape, order, cursors } = this;
    const focused = shape.focus < 0 ? null : findOutermost(entries.tree, onlyMethod(shape.focus));
    const root = this.newBox(-1, -1, null);
    for (let entry = 0; entry < entries.count; entry++) {
      const leaf = entries.node[entry];
      if (focused && !focused[leaf]) continue;
      cursors[entry] = focused ? focused[leaf] : shape.isInverted ? leaf : this.descend(0, leaf, 1);
      order[root.end++] = entry;
      root.weight += entries.weight[entry];
      root.before += entries.before[entry];
    }
    root.size = root.weight * this.perWeight + root.before * this.perBefore;
    return root;
  }

  /**
   * @param {number} key
   * @param {number} frame
   * @param {Box | null} parent
   * @returns {Box}
   */
  newBox(key, frame, parent) {
    const depth = parent ? parent.depth + 1 : 0;
    return {
      key,
      frame,
      heaviest: 0,
      parent,
      depth,
      start: 0,
      end: 0,
      weight: 0,
      before: 0,
      size: 0,
      children: null,
    };
  }

  /**
   * @param {number} node
   * @param {number} leaf which is `node` or below it
   * @param {number} child of `node` to look from
   * @returns {number} the child that leads to `leaf`, or 0 if `node` is the leaf
   */
  descend(node, leaf, child) {
    if (node === leaf) return 0;
    const { end } = this.entries.tree;
    while (end[child] <= leaf) child = end[child];
    return child;
  }

  /**
   * Move the cursors of a box on. Those of the root and of lanes point at the first frames already.
   * @param {Box} box
   */
  advance({ frame, start, end }) {
    const { order, cursors } = this;
    const [leaves, parents] = [this.entries.node, this.entries.tree.parent];
    if (frame < 0) return;
    if (this.shape.isInverted) {
      for (let at = start; at < end; at++) cursors[order[at]] = parents[cursors[order[at]]];
      return;
    }
    // Entries are in order of node, so the search for a child goes on from the last one found.
    for (let at = start, last = -1, child = 0; at < end; at++) {
      const entry = order[at];
      const node = cursors[entry];
      child = this.descend(node, leaves[entry], node === last && child ? child : node + 1);
      cursors[entry] = child;
      last = node;
    }
  }

  /**
   * @param {Box} box
   * @returns {Box[]} its children
   */
  open(box) {
    if (box.children) return box.children;
    const { order, cursors, goals, slots, shape } = this;
    const { tree, weight, before, lane } = this.entries;
    const byLane = shape.byLane && !box.depth;
    /** The first is for the entries that end in the box itself. */
    const parts = [this.newBox(-1, -1, box)];
    this.advance(box);
    for (let at = box.start; at < box.end; at++) {
      const entry = order[at];
      const node = cursors[entry];
      const key = byLane ? frames.length + lane[entry] : tree.method[node];
      if (key >= 0 && !slots[key]) {
        slots[key] = parts.push(this.newBox(key, byLane ? -1 : tree.frame[node], box)) - 1;
      }
      const part = parts[(goals[at] = key < 0 ? 0 : slots[key])];
      if (weight[entry] > part.heaviest && !byLane) {
        part.heaviest = weight[entry];
        part.frame = tree.frame[node];
      }
      part.end++;
      part.weight += weight[entry];
      part.before += before[entry];
    }
    this.distribute(box, parts);
    const children = parts.slice(1);
    for (const child of children) {
      slots[child.key] = 0;
      child.size = child.weight * this.perWeight + child.before * this.perBefore;
    }
    children.sort(shape.byWeight || byLane ? (a, b) => b.size - a.size : compareNames);
    return (box.children = children);
  }

  /**
   * Give each part its stretch of the entries of a box, keeping their order.
   * @param {Box} box
   * @param {Box[]} parts whose `end` is how many they have
   */
  distribute({ start, end }, parts) {
    const { order, spare, goals } = this;
    if (parts.length === 2 && !parts[0].end) {
      parts[1].start = start;
      parts[1].end = end;
      return;
    }
    let next = start;
    for (const part of parts) {
      part.start = next;
      next += part.end;
      part.end = part.start;
    }
    for (let at = start; at < end; at++) spare[parts[goals[at]].end++] = order[at];
    order.set(spare.subarray(start, end), start);
  }

  /**
   * @param {Box} box
   * @param {(node: number) => boolean} test
   * @returns {boolean} whether the node at which one of its stacks ends passes it
   */
  holds({ start, end }, test) {
    for (let at = start; at < end; at++) if (test(this.entries.node[this.order[at]])) return true;
    return false;
  }

  /**
   * @param {string} path as pathTo() gives it
   * @returns {Box} the deepest box on it that has a width
   */
  follow(path) {
    let box = this.root;
    for (const key of path ? path.split(".") : []) {
      const child = this.open(box).find((child) => child.key === parseInt(key, 36));
      if (!child?.size) break;
      box = child;
    }
    return box;
  }
}

/**
 * @param {Box} box
 * @returns {string}
 */
export function pathTo(box) {
  const keys = [];
  for (let at = box; at.parent; at = at.parent) keys.push(at.key.toString(36));
  return keys.reverse().join(".");
}
