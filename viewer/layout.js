// Where the boxes of a graph go, row by row.
import { frames } from "./stacks.js";

/** @typedef {import("./boxes.js").Box} Box */

/**
 * A box on the screen.
 * @typedef {object} Place
 * @property {Box} box
 * @property {Place | null} parent
 * @property {number} row from the root's, which is 0
 * @property {number} x
 * @property {number} width
 * @property {boolean} isInApplication it is the application's, or is called by that
 * @property {Box[]} [run] if it stands for siblings that are each too narrow to draw, those
 * @property {Box[]} [trunk] if it stands for a chain of calls that is folded, those
 */

const MIN_WIDTH = 1;
const MIN_FOLDED_FRAMES = 3;
const MAX_FOLDED_FRAMES = 500;
const MIN_FOLDED_WIDTH = 24;

/** A trunk goes on while it keeps this share of its width. */
const TRUNK_SHARE = 0.9;

/**
 * @param {import("./boxes.js").Boxes} boxes
 * @param {Box} first
 * @param {(box: Box) => boolean} mayFold
 * @returns {Box[] | undefined} the chain from `first`, less the box at which it ends or parts
 */
function findTrunk(boxes, first, mayFold) {
  const chain = [];
  for (let /** @type {Box | undefined} */ box = first; box && mayFold(box);) {
    if (chain.push(box) > MAX_FOLDED_FRAMES) break;
    box = boxes.open(box).find(({ size }) => size >= TRUNK_SHARE * first.size);
  }
  return chain.length > MIN_FOLDED_FRAMES ? chain.slice(0, -1) : undefined;
}

/**
 * @param {Place[]} row
 * @param {Place} place which joins the last of the row, if both are too narrow
 */
function addPlace(row, place) {
  const last = row.at(-1);
  const joins = last?.run && last.parent === place.parent && last.width < MIN_WIDTH;
  if (place.width >= MIN_WIDTH) {
    row.push(place);
  } else if (joins && place.x - last.x - last.width < 1e-6) {
    last.width += place.width;
    last.run?.push(place.box);
  } else if (place.width) {
    row.push({ ...place, run: [place.box] });
  }
}

/**
 * @param {import("./boxes.js").Boxes} boxes
 * @param {Box} zoomed
 * @param {number} width
 * @param {(box: Box) => boolean} [mayFold] asked of boxes that no application code calls
 * @returns {Place[][]} by row, the places that are wide enough to see
 */
export function layOut(boxes, zoomed, width, mayFold) {
  const scale = width / (zoomed.size || 1);
  const callers = [];
  for (let /** @type {Box | null} */ box = zoomed; box; box = box.parent) callers.push(box);
  /** @type {Place[][]} */
  const rows = [];
  for (const box of callers.reverse()) {
    const parent = rows.at(-1)?.[0] ?? null;
    rows.push([{ box, parent, row: box.depth, x: 0, width, isInApplication: false }]);
  }

  /**
   * What branches off a folded trunk stands on it, and so nothing but the trunk is hidden.
   * @type {(row: Place[], parent: Place, link: number, x: number) => void}
   */
  const placeChildren = (row, parent, link, x) => {
    for (const box of boxes.open(parent.trunk?.[link] ?? parent.box)) {
      const width = box.size * scale;
      const isInApplication = parent.isInApplication || Boolean(frames[box.key]?.isOwn);
      /** @type {Place} */
      const place = { box, parent, row: parent.row + 1, x, width, isInApplication };
      if (box === parent.trunk?.[link + 1]) {
        placeChildren(row, parent, link + 1, x);
      } else {
        const isFoldable = mayFold && !isInApplication && width >= MIN_FOLDED_WIDTH;
        if (isFoldable) place.trunk = findTrunk(boxes, box, mayFold);
        addPlace(row, place);
      }
      x += width;
    }
  };
  for (let at = zoomed.depth; at < rows.length; at++) {
    /** @type {Place[]} */
    const row = [];
    for (const place of rows[at]) if (!place.run) placeChildren(row, place, 0, place.x);
    if (row.length) rows.push(row);
  }
  return rows;
}
