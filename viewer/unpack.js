// Read back what src/format/html/pack.c has packed. That file describes the columns.

/**
 * The samples of a series as arrays by cell, in order of node and then of lane.
 * @typedef {object} Cells
 * @property {Int32Array} node
 * @property {Uint16Array} lane
 * @property {Uint16Array} route from 1; 0 outside any request
 * @property {Uint16Array} bucket
 * @property {Float64Array} weight
 */

class Column {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  /** @returns {number} */
  next() {
    let byte = this.bytes[this.at++];
    let value = byte & 0x7f;
    for (let scale = 0x80; byte & 0x80; scale *= 0x80) {
      byte = this.bytes[this.at++];
      value += (byte & 0x7f) * scale;
    }
    return value;
  }
}

/**
 * @param {string} packed
 * @returns {Response}
 */
export function inflate(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const inflater = new DecompressionStream("deflate");
  const writer = inflater.writable.getWriter();
  // A failure shows on the reading side too.
  Promise.allSettled([writer.write(bytes), writer.close()]);
  return new Response(inflater.readable);
}

/**
 * @param {string} packed
 * @returns {Promise<[rows: number, columns: Column[]]>}
 */
async function unpackColumns(packed) {
  const all = new Column(new Uint8Array(await inflate(packed).arrayBuffer()));
  const rows = all.next();
  const columns = [];
  while (all.at < all.bytes.length) {
    const size = all.next();
    columns.push(new Column(all.bytes.subarray(all.at, (all.at += size))));
  }
  return [rows, columns];
}

/**
 * @param {string} packed
 * @returns {Promise<Uint32Array>}
 */
export async function unpackNumbers(packed) {
  const [rows, [column]] = await unpackColumns(packed);
  const numbers = new Uint32Array(rows);
  for (let i = 0; i < rows; i++) numbers[i] = column.next();
  return numbers;
}

/**
 * @param {string} packed
 * @returns {Promise<Record<"frame" | "parent" | "end", Int32Array>>} as in a Tree of stacks.js
 */
export async function unpackTree(packed) {
  const [rows, [rises, places, callees]] = await unpackColumns(packed);
  const [frame, parent, end] = [0, 0, 0].map(() => new Int32Array(rows + 1));
  /** @type {number[][]} by one more than the caller's frame */
  const called = [[]];
  frame[0] = -1;
  end.fill(rows + 1);
  for (let node = 1; node <= rows; node++) {
    let caller = node - 1;
    for (let rise = rises.next(); rise; rise--, caller = parent[caller]) end[caller] = node;
    const known = called[frame[caller] + 1];
    const place = places.next() || known.push(called.length - 1 - callees.next());
    frame[node] = known[place - 1];
    parent[node] = caller;
    if (frame[node] === called.length - 1) called.push([]);
  }
  return { frame, parent, end };
}

/**
 * @param {string} packed
 * @returns {Promise<Cells>}
 */
export async function unpackCells(packed) {
  const [rows, [nodes, lanes, routes, buckets, weights]] = await unpackColumns(packed);
  const [lane, route, bucket] = [0, 0, 0].map(() => new Uint16Array(rows));
  const [node, weight] = [new Int32Array(rows), new Float64Array(rows)];
  const unit = weights.next();
  for (let i = 0; i < rows; i++) {
    const nodeStep = nodes.next();
    const laneStep = lanes.next();
    node[i] = nodeStep + (i ? node[i - 1] : 0);
    lane[i] = laneStep + (i && !nodeStep ? lane[i - 1] : 0);
    route[i] = routes.next();
    const goesOn = i && !nodeStep && !laneStep && route[i] === route[i - 1];
    bucket[i] = buckets.next() + (goesOn ? bucket[i - 1] : 0);
    weight[i] = weights.next() * unit;
  }
  return { node, lane, route, bucket, weight };
}
