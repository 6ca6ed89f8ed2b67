// The frames and the tree of stacks that a page or an SVG holds.
import { element } from "./dom.js";
import { inflate, unpackTree } from "./unpack.js";

/**
 * What src/format/html/stacks.c writes.
 * @typedef {object} StacksData
 * @property {string} tree packed
 * @property {string | PackedFrame[]} frames packed if they are many
 * @property {number} labelShade that of a frame that is not code
 * @property {{legend: string, colour: string, isOwn: boolean}[]} shades
 */

/** @typedef {[shade: number, colour: string, line: string, method: string | number, module?: string]} PackedFrame */

/**
 * A method is several frames if it was seen at several lines, or its code ran in several ways.
 * @typedef {object} Frame
 * @property {number} method the first of them, which stands for all
 * @property {string} name
 * @property {string} module
 * @property {string} line such as "Cart.cs:12"; or empty
 * @property {number} shade
 * @property {string} colour
 * @property {boolean} isOwn it is the application's
 * @property {boolean} isLabel it is not code: the type of an allocation, say
 */

/**
 * Stacks as arrays by node, each followed by its descendants. Node 0 is the empty stack.
 * @typedef {object} Tree
 * @property {Int32Array} frame
 * @property {Int32Array} method
 * @property {Int32Array} parent
 * @property {Int32Array} end the first node after its descendants
 * @property {Uint16Array} depth
 */

/** An SVG has only the stacks, and each series' unit and cells. */
export const data = /** @type {import("./profile.js").PageData} */ (
  JSON.parse(element("data").textContent ?? "")
);

/**
 * @param {PackedFrame[]} packed
 * @returns {Frame[]}
 */
function expandFrames(packed) {
  return packed.map(([shade, colour, line, named], frame) => {
    const method = typeof named === "number" ? named : frame;
    const [name, module] = [String(packed[method][3]), packed[method][4] ?? ""];
    const [isOwn, isLabel] = [data.shades[shade].isOwn, shade === data.labelShade];
    return { method, name, module, line, shade, colour, isOwn, isLabel };
  });
}

export const frames = expandFrames(
  typeof data.frames === "string" ? await inflate(data.frames).json() : data.frames,
);

/**
 * @param {Pick<Tree, "frame" | "parent" | "end">} links
 * @returns {Tree}
 */
export function completeTree({ frame, parent, end }) {
  const methods = Int32Array.from(frames, ({ method }) => method);
  const [method, depth] = [new Int32Array(frame.length), new Uint16Array(frame.length)];
  method[0] = -1;
  for (let node = 1; node < frame.length; node++) {
    method[node] = methods[frame[node]];
    depth[node] = depth[parent[node]] + 1;
  }
  return { frame, method, parent, end, depth };
}

export const wholeTree = completeTree(await unpackTree(data.tree));

/** By method: 1 if it is the application's. */
export const ownMethods = Uint8Array.from(frames, ({ isOwn }) => Number(isOwn));

/**
 * @param {number} method
 * @returns {Uint8Array} by method: 1 for that one alone
 */
export function onlyMethod(method) {
  const methods = new Uint8Array(frames.length);
  methods[method] = 1;
  return methods;
}

/**
 * @param {Tree} tree
 * @param {Uint8Array} methods 1 for each that is looked for
 * @returns {Int32Array} by node: the outermost node of its stack that is such a method; else 0
 */
export function findOutermost({ method, end }, methods) {
  const found = new Int32Array(method.length);
  for (let node = 1; node < found.length; node++) {
    if (!methods[method[node]]) continue;
    found.fill(node, node, end[node]);
    node = end[node] - 1;
  }
  return found;
}

/**
 * @param {Tree} tree
 * @param {Uint8Array} methods
 * @returns {Int32Array} likewise, the innermost
 */
export function findInnermost({ method, parent }, methods) {
  const found = new Int32Array(method.length);
  for (let node = 1; node < found.length; node++) {
    found[node] = methods[method[node]] ? node : found[parent[node]];
  }
  return found;
}

/**
 * @param {Tree} tree
 * @param {number} caller
 * @param {number} leaf which is `caller` or below it
 * @returns {number} the child of `caller` that leads to `leaf`; or 0 if they are the same
 */
export function calleeTowards({ parent }, caller, leaf) {
  if (caller === leaf) return 0;
  let callee = leaf;
  while (parent[callee] !== caller) callee = parent[callee];
  return callee;
}
