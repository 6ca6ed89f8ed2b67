// The profile that the page holds. Nothing here changes once it has loaded.
import { counted } from "./amounts.js";
import { data, frames, wholeTree } from "./stacks.js";
import { unpackCells, unpackNumbers } from "./unpack.js";

/**
 * What src/format/html/data.c writes. Times are in nanoseconds.
 * @typedef {object} PageParts
 * @property {boolean} isDiff the second series is then what the first is compared with
 * @property {boolean} isInverted whether to open so
 * @property {boolean} byThread whether to open so
 * @property {import("./summary.js").Findings} findings
 * @property {number} duration of what the page covers
 * @property {number} start of the first bucket of time
 * @property {number} bucket its length
 * @property {[bucket: number, begun: number, continued: number, paused: number, longest: number][]} pauses
 * @property {import("./metrics.js").Metric[]} metrics
 * @property {string[]} routes by a cell's route, less one
 * @property {string} charges packed
 * @property {SeriesData[]} series
 */

/** @typedef {import("./stacks.js").StacksData & PageParts} PageData */

/**
 * @typedef {object} SeriesData
 * @property {string} event
 * @property {string} measure
 * @property {import("./amounts.js").Unit} unit
 * @property {boolean} isTimed a timer took the samples
 * @property {boolean} hasTypes a stack may end in a label, which names a type
 * @property {boolean} hasRoutes its cells tell which request they are of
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
 * @property {string} id for the state, and the same in every series
 * @property {string} name
 * @property {number[]} lanes
 * @property {number} weight
 * @property {Group[]} members the threads of a pool, if they can be told apart
 */

/**
 * @typedef {object} SeriesParts
 * @property {import("./unpack.js").Cells} cells
 * @property {number} weight
 * @property {Group[]} lanes
 * @property {Group[]} pools heaviest first
 * @property {Group[]} groups the same; but for a pool of one, its thread
 */

/** @typedef {Omit<SeriesData, "cells" | "pools"> & SeriesParts} Series */

/**
 * @param {SeriesData} series
 * @returns {Promise<Series>}
 */
async function loadSeries(series) {
  const cells = await unpackCells(series.cells);
  /** @type {(id: string, name: string, lanes: number[]) => Group} */
  const group = (id, name, lanes) => ({ id, name, lanes, weight: 0, members: [] });
  const byLane = series.pools.map(([id, threads], lane) =>
    group(id, `${id} (${counted(threads, "thread")})`, series.threads.length ? [] : [lane]),
  );
  const threads = series.threads.map(([name], lane) => group(name, name, [lane]));
  const lanes = threads.length ? threads : byLane;
  for (let i = 0; i < cells.lane.length; i++) lanes[cells.lane[i]].weight += cells.weight[i];
  series.threads.forEach(([, pool], lane) => {
    byLane[pool].lanes.push(lane);
    byLane[pool].members.push(threads[lane]);
    byLane[pool].weight += threads[lane].weight;
  });
  const pools = [...byLane].sort((a, b) => b.weight - a.weight);
  const groups = pools.map((pool) => (pool.members.length === 1 ? pool.members[0] : pool));
  const weight = pools.reduce((sum, pool) => sum + pool.weight, 0);
  return { ...series, cells, weight, lanes, pools, groups };
}

/** @returns {Uint8Array} by method: 1 if it is the type on top of a stack, and no method at all */
function findTypes() {
  const found = new Uint8Array(frames.length);
  for (const { cells } of allSeries.filter(({ hasTypes }) => hasTypes)) {
    for (const node of cells.node) {
      const frame = frames[wholeTree.method[node]];
      if (wholeTree.parent[node] && frame.isLabel && frame.name !== "[no stack]") {
        found[frame.method] = 1;
      }
    }
  }
  return found;
}

export const allSeries = await Promise.all(data.series.map(loadSeries));
export const types = findTypes();
export const baseline = data.isDiff ? allSeries.pop() : undefined;

const charges = await unpackNumbers(data.charges);

/**
 * @param {number} node of the whole tree, where a stack ends
 * @returns {number} the frame that a stack with no application code is charged to; else -1
 */
export function chargedOutside(node) {
  return (charges[node] >> 1) - 1;
}

/**
 * @param {number} node likewise
 * @returns {boolean} whether its thread had nothing to do
 */
export function isIdle(node) {
  return (charges[node] & 1) > 0;
}
