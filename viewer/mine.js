// "My code": stacks with only the application's frames. What these call counts as their own.
import { chargedOutside, types } from "./profile.js";
import { completeTree, data, frames, wholeTree } from "./stacks.js";

/**
 * @typedef {object} Folding
 * @property {import("./stacks.js").Tree} tree
 * @property {Int32Array} nodeOf by node of the whole tree at which a stack ends
 */

/** The root of the stacks that have no frame of the application. */
const OUTSIDE_FRAME = frames.length;

frames.push({
  method: OUTSIDE_FRAME,
  name: "[outside the application]",
  module: "",
  line: "",
  shade: data.labelShade,
  colour: data.shades[data.labelShade].colour,
  isOwn: false,
  isLabel: true,
});

/**
 * @param {number[]} frameOf by node, in any order that has parents first
 * @param {number[]} parentOf
 * @returns {[tree: import("./stacks.js").Tree, places: Int32Array]} and where each node went
 */
function arrangeTree(frameOf, parentOf) {
  const count = frameOf.length;
  const [frame, parent, end, places, next] = [0, 0, 0, 0, 0].map(() => new Int32Array(count));
  const sizes = new Int32Array(count).fill(1);
  for (let node = count - 1; node; node--) sizes[parentOf[node]] += sizes[node];
  [frame[0], end[0], next[0]] = [-1, count, 1];
  for (let node = 1; node < count; node++) {
    const place = (places[node] = next[parentOf[node]]);
    end[place] = next[parentOf[node]] += sizes[node];
    next[node] = place + 1;
    frame[place] = frameOf[node];
    parent[place] = places[parentOf[node]];
  }
  return [completeTree({ frame, parent, end }), places];
}

/**
 * Labels at the root, such as a process, stay; and so does a type at the top.
 * @returns {Folding}
 */
export function foldToApplication() {
  const { frame, parent, method, end } = wholeTree;
  const [frameOf, parentOf] = [[-1], [0]];
  /** @type {Map<number, number>} */
  const known = new Map();
  /** @type {(caller: number, callee: number) => number} */
  const child = (caller, callee) => {
    const key = caller * frames.length + callee;
    if (!known.has(key)) {
      known.set(key, frameOf.push(callee) - 1);
      parentOf.push(caller);
    }
    return known.get(key) ?? 0;
  };
  const [kept, nodeOf] = [new Int32Array(frame.length), new Int32Array(frame.length)];
  const hasCode = new Uint8Array(frame.length);
  for (let node = 1; node < frame.length; node++) {
    const { isOwn, isLabel } = frames[frame[node]];
    hasCode[node] = hasCode[parent[node]] || Number(!isLabel);
    const caller = kept[parent[node]];
    let leaf = (kept[node] = isOwn || !hasCode[node] ? child(caller, frame[node]) : caller);
    if (hasCode[node] && !frames[frameOf[leaf]]?.isOwn) {
      leaf = child(leaf, OUTSIDE_FRAME);
      if (chargedOutside(node) >= 0) leaf = child(leaf, chargedOutside(node));
    }
    const isType = hasCode[node] && types[method[node]] && end[node] === node + 1;
    nodeOf[node] = isType ? child(leaf, frame[node]) : leaf;
  }
  const [tree, places] = arrangeTree(frameOf, parentOf);
  return { tree, nodeOf: nodeOf.map((node) => places[node]) };
}

/**
 * @param {import("./selection.js").Entries} entries of the whole tree
 * @param {Folding} folding
 * @returns {import("./selection.js").Entries}
 */
export function foldEntries(entries, { tree, nodeOf }) {
  const { count } = entries;
  const [node, lane] = [new Int32Array(count), new Uint16Array(count)];
  const [weight, before] = [new Float64Array(count), new Float64Array(count)];
  const next = new Int32Array(tree.frame.length + 1);
  for (let entry = 0; entry < count; entry++) next[nodeOf[entries.node[entry]] + 1]++;
  for (let i = 1; i < next.length; i++) next[i] += next[i - 1];
  for (let entry = 0; entry < count; entry++) {
    const place = next[nodeOf[entries.node[entry]]]++;
    node[place] = nodeOf[entries.node[entry]];
    lane[place] = entries.lane[entry];
    weight[place] = entries.weight[entry];
    before[place] = entries.before[entry];
  }
  return { ...entries, tree, node, lane, weight, before };
}
