// The profile that the page holds. Nothing here changes once it has loaded.
import { counted } from "./amounts.js";
import { element } from "./dom.js";
import { inflate, unpackCells, unpackTree } from "./unpack.js";

/**
 * What src/format/html/data.c writes. Times are in nanoseconds.
 * @typedef {object} PageData
 * @property {boolean} isDiff the second series is then what the first is compared with
 * @property {boolean} isInverted whether to open so
 * @property {boolean} byThread whether to open so
 * @property {number} start of the first bucket of time
 * @property {number} bucket its length
 * @property {[bucket: number, count: number, total: number, longest: number][]} pauses
 * @property {string} tree packed
 * @property {string | Frame[]} frames packed if they are many
 * @property {number} labelKind the kind of a frame that is not code
 * @property {{legend: string, colour: string}[]} kinds
 * @property {SeriesData[]} series
 */

/** @typedef {[name: string, module: string, kind: number, colour: string]} Frame */

/**
 * @typedef {object} SeriesData
 * @property {string} event
 * @property {string} measure
 * @property {import("./amounts.js").Unit} unit
 * @property {boolean} isTimed a timer took the samples
 * @property {boolean} hasTypes a stack may end in a label, which names a type
 * @property {number} samples
 * @property {string} title
 * @property {{label: string, text: string, warning: boolean}[]} facts
 * @property {[name: string, threads: number][]} pools
 * @property {[name: string, pool: number][]} threads none if the cells' lanes are pools
 * @property {number} shift a cell's bucket is 2 ** shift of the page's
 * @property {number[]} heat by bucket of the page; none if the samples have no times
 * @property {string} cells packed
 */

/**
 * A thread or a pool of them.
 * @typedef {object} Group
 * @property {string} name
 * @property {number[]} lanes
 * @property {number} weight
 * @property {Group[]} members the threads of a pool, if there are several to tell apart
 */

/**
 * @typedef {object} SeriesParts
 * @property {import("./unpack.js").Cells} cells
 * @property {number} weight
 * @property {Group[]} lanes
 * @property {Group[]} groups the pools, heaviest first; for a pool of one, its thread
 */

/** @typedef {Omit<SeriesData, "cells"> & SeriesParts} Series */

/**
 * @param {SeriesData} series
 * @returns {Promise<Series>}
 */
async function loadSeries(series) {
  const cells = await unpackCells(series.cells);
  /** @type {(name: string, lanes: number[]) => Group} */
  const group = (name, lanes) => ({ name, lanes, weight: 0, members: [] });
  const pools = series.pools.map(([name, threads], lane) =>
    group(`${name} (${counted(threads, "thread")})`, series.threads.length ? [] : [lane]),
  );
  const threads = series.threads.map(([name], lane) => group(name, [lane]));
  const lanes = threads.length ? threads : pools;
  for (let i = 0; i < cells.lane.length; i++) lanes[cells.lane[i]].weight += cells.weight[i];
  series.threads.forEach(([, pool], lane) => {
    pools[pool].lanes.push(lane);
    pools[pool].members.push(threads[lane]);
    pools[pool].weight += threads[lane].weight;
  });
  const groups = pools.map((pool) => (pool.members.length === 1 ? pool.members[0] : pool));
  const weight = pools.reduce((sum, pool) => sum + pool.weight, 0);
  return { ...series, cells, weight, lanes, groups: groups.sort((a, b) => b.weight - a.weight) };
}

/**
 * One method is several frames if its code was run in several ways. The first stands for it.
 * @param {Int32Array} nodeFrames
 * @param {Frame[]} frames
 * @returns {Int32Array} by node
 */
function findMethods(nodeFrames, frames) {
  /** @type {Map<string, number>} */
  const firsts = new Map();
  const methods = frames.map(([name, module, kind], frame) => {
    const key = `${name}\n${module}\n${kind === data.labelKind}`;
    if (!firsts.has(key)) firsts.set(key, frame);
    return firsts.get(key) ?? frame;
  });
  const byNode = new Int32Array(nodeFrames.length).fill(-1);
  for (let node = 1; node < byNode.length; node++) byNode[node] = methods[nodeFrames[node]];
  return byNode;
}

/** @type {PageData} */
export const data = JSON.parse(element("data").textContent ?? "");

/** @type {[Frame[], import("./unpack.js").Tree, Series[]]} */
export const [frames, tree, allSeries] = await Promise.all([
  typeof data.frames === "string" ? inflate(data.frames).json() : data.frames,
  unpackTree(data.tree),
  Promise.all(data.series.map(loadSeries)),
]);
export const methodOf = findMethods(tree.frame, frames);
export const baseline = data.isDiff ? allSeries.pop() : undefined;
