// The flame, icicle and inverted graphs. The canvas covers only the rows that are in view.
import { amount, counted, percent, points } from "./amounts.js";
import { pathTo } from "./boxes.js";
import { boxColours } from "./colours.js";
import { clamp, element, freshCanvas, styleValue } from "./dom.js";
import { cutToFit, fitName } from "./labels.js";
import { baseline, data, frames } from "./profile.js";
import {
  describeWeight,
  remembered,
  sharesOf,
  shownBoxes,
  shownMatches,
  shownSeries,
} from "./scene.js";
import { change, state } from "./state.js";
import { hideTooltip, showStatus, showTooltip } from "./tooltip.js";

/** @typedef {import("./boxes.js").Box} Box */

/**
 * A box on the screen; or a run of siblings that are each too narrow to draw.
 * @typedef {{box: Box, x: number, width: number, run?: Box[]}} Place
 */

const ROW = 19;
const MIN_WIDTH = 1;
const SLIVER = 3;
const TRUNK_SHARE = 0.95;
const MIN_LABELLED_WIDTH = 24;
const GRAPH_HINT =
  "Click a frame to zoom, and double-click it for all its calls. Press ? for keys.";

const scroller = element("scroller");

/** @type {Box | null} under the pointer, or where the arrow keys have led */
let marked = null;

const zoomedBox = remembered(
  () => [shownBoxes(), state.zoom],
  () => shownBoxes().follow(state.zoom),
);

/** By depth, the places that are wide enough to see. */
const shownRows = remembered(
  () => [zoomedBox(), element("graph").clientWidth],
  () => {
    const [boxes, zoomed, width] = [shownBoxes(), zoomedBox(), element("graph").clientWidth];
    const scale = width / (zoomed.size || 1);
    /** @type {Place[][]} */
    const rows = [];
    for (let /** @type {Box | null} */ box = zoomed; box; box = box.parent) {
      rows[box.depth] = [{ box, x: 0, width }];
    }
    for (let depth = zoomed.depth; depth < rows.length; depth++) {
      /** @type {Place[]} */
      const row = [];
      for (const { box, x, run } of rows[depth]) {
        if (!run) placeChildren(row, boxes.open(box), x, scale);
      }
      if (row.length) rows.push(row);
    }
    return rows;
  },
);

/**
 * @param {Place[]} row
 * @param {Box[]} children
 * @param {number} x
 * @param {number} scale
 */
function placeChildren(row, children, x, scale) {
  /** @type {Place | null} */
  let narrow = null;
  for (const box of children) {
    const width = box.size * scale;
    if (width >= MIN_WIDTH) {
      row.push({ box, x, width });
      narrow = null;
    } else if (narrow && narrow.width < MIN_WIDTH) {
      narrow.width += width;
      narrow.run?.push(box);
    } else if (width) {
      row.push((narrow = { box, x, width, run: [box] }));
    }
    x += width;
  }
}

/** @returns {number} of all rows, or of the window if that is more */
function graphHeight() {
  return Math.max(shownRows().length * ROW, scroller.clientHeight);
}

/**
 * @param {number} depth
 * @returns {number} the top of its row
 */
function rowTop(depth) {
  return state.view === "flame" ? graphHeight() - (depth + 1) * ROW : depth * ROW;
}

/**
 * @param {Box} box
 * @returns {string}
 */
function boxName({ key }) {
  return key < 0 ? "all" : (frames[key]?.[0] ?? shownSeries().lanes[key - frames.length].name);
}

/**
 * @param {Box} box
 * @returns {string} its share, or in a comparison the change of that
 */
function boxFigure({ size, weight, before }) {
  if (!baseline) return `${(100 * size).toFixed(1)}%`;
  const [now, then] = sharesOf(weight, before);
  return points(now - then);
}

/**
 * What holds for a whole drawing, which may have 50,000 places.
 * @typedef {object} Pen
 * @property {CanvasRenderingContext2D} context
 * @property {(box: Box) => string} colourOf
 * @property {Uint8Array | undefined} matched by frame, during a search
 * @property {number} zoomedDepth
 * @property {string[]} inks for text, a match, and the text of a match
 */

/**
 * @param {Pen} pen
 * @param {Place} place
 * @returns {boolean}
 */
function isMatched({ matched }, { box, run }) {
  if (!matched) return false;
  return run ? run.some(({ key }) => matched[key]) : matched[box.key] > 0;
}

/**
 * @param {Pen} pen
 * @param {Place} place
 * @param {number} y
 * @param {number} width its own, or that of the slivers that it stands for
 */
function drawPlace(pen, place, y, width) {
  const [{ context, inks }, { box, x, run }] = [pen, place];
  const isMatch = isMatched(pen, place);
  const isCaller = box.depth < pen.zoomedDepth;
  const isDimmed = pen.matched ? !isMatch : isCaller;
  context.globalAlpha = isDimmed ? 0.4 : run ? 0.7 : 1;
  context.fillStyle = isMatch ? inks[1] : pen.colourOf(box);
  context.fillRect(x, y, place.width > SLIVER ? width - 1 : width, ROW - 1);
  if (width < MIN_LABELLED_WIDTH) return;
  context.globalAlpha = isDimmed ? 0.75 : 1;
  context.fillStyle = inks[isMatch ? 2 : 0];
  const label = (box.frame < 0 ? cutToFit : fitName)(context, boxName(box), width - 8);
  context.fillText(label, x + 4, y + ROW / 2);
  const end = x + 4 + context.measureText(label).width;
  // What has vanished is struck out.
  if (baseline && !box.weight) context.fillRect(x + 4, y + ROW / 2 - 1, end - x - 4, 1);
  if (isCaller || x + width - end < 64) return;
  context.globalAlpha *= 0.7;
  context.textAlign = "right";
  context.fillText(boxFigure(box), x + width - 5, y + ROW / 2);
  context.textAlign = "left";
}

/**
 * Slivers that touch are drawn several at a time, in the colour of the first.
 * @param {Pen} pen
 * @param {Place[]} row
 * @param {number} y
 */
function drawRow(pen, row, y) {
  for (let i = 0; i < row.length;) {
    const first = row[i++];
    let { width } = first;
    for (; first.width <= SLIVER && width < 2 * SLIVER && i < row.length; i++) {
      const next = row[i];
      const touches = next.width <= SLIVER && next.x - first.x - width < 0.5;
      if (!touches || isMatched(pen, next) !== isMatched(pen, first)) break;
      width = next.x + next.width - first.x;
    }
    drawPlace(pen, first, y, width);
  }
}

function drawGraph() {
  const [rows, top, height] = [shownRows(), scroller.scrollTop, scroller.clientHeight];
  const pen = {
    inks: ["text", "match", "match-text"].map(styleValue),
    context: freshCanvas("canvas", element("graph").clientWidth, height),
    colourOf: boxColours(),
    matched: shownMatches()?.frames,
    zoomedDepth: zoomedBox().depth,
  };
  const firstTop = rowTop(0) - top;
  let [above, below] = [0, 0];
  rows.forEach((row, depth) => {
    const y = firstTop + depth * (state.view === "flame" ? -ROW : ROW);
    if (y < -ROW / 2) above++;
    if (y > height - ROW / 2) below++;
    if (y > -ROW && y < height) drawRow(pen, row, y);
  });
  const ways = [
    above && `up for ${counted(above, "more level")}`,
    below && `down for ${counted(below, "more level")}`,
  ].filter(Boolean);
  element("more").textContent = ways.length ? `Scroll ${ways.join(", ")}` : "";
}

/**
 * @param {Box} box
 * @returns {Place | undefined}
 */
function placeOf(box) {
  return shownRows()[box.depth]?.find((place) => place.box === box);
}

/** @param {Box | null} box */
function mark(box) {
  const place = box && placeOf(box);
  const outline = element("outline");
  const told = box ?? zoomedBox();
  marked = box;
  outline.hidden = !place;
  showStatus(
    box || told.parent
      ? `${boxName(told)}: ${describeWeight(told.weight, told.before)}`
      : GRAPH_HINT,
  );
  if (!place) return;
  outline.style.left = `${place.x}px`;
  outline.style.top = `${rowTop(box.depth)}px`;
  outline.style.width = `${Math.max(place.width - 1, 2)}px`;
}

/**
 * @param {Box} box
 * @returns {string[][]} for its tooltip
 */
function boxDetails(box) {
  const series = shownSeries();
  const [, module, kind] = frames[box.frame] ?? [];
  const children = shownBoxes().open(box);
  /** @type {(side: "weight" | "before") => number} */
  const own = (side) => children.reduce((rest, child) => rest - child[side], box[side]);
  const samples = Math.max(Math.round((box.weight / series.weight) * series.samples), 1);
  const zoomed = zoomedBox();
  return [
    ["Total", describeWeight(box.weight, box.before)],
    ["Self", state.view === "inverted" ? "" : describeWeight(own("weight"), own("before"))],
    [
      "Measured",
      baseline ? `${amount(box.before, baseline.unit)} → ${amount(box.weight, series.unit)}` : "",
    ],
    ["Of zoomed", zoomed.parent && box.depth > zoomed.depth ? percent(box.size / zoomed.size) : ""],
    ["Samples", series.isTimed && !baseline ? `about ${amount(samples, "count")}` : ""],
    ["Module", module],
    ["Kind", data.kinds[kind]?.legend],
  ];
}

/**
 * @param {MouseEvent} event
 * @returns {Box | null}
 */
function boxAt({ offsetX, offsetY }) {
  const y = offsetY + scroller.scrollTop;
  const row = shownRows()[Math.floor((state.view === "flame" ? graphHeight() - 1 - y : y) / ROW)];
  /** @type {(slack: number) => Place | undefined} */
  const near = (slack) =>
    row?.find(({ x, width }) => offsetX >= x - slack && offsetX < x + width + slack);
  return (near(0) ?? near(1.5))?.box ?? null;
}

/** @param {Box} box */
function zoomTo(box) {
  change({ zoom: pathTo(box) });
}

/** @param {Box} box */
function reveal(box) {
  const top = rowTop(box.depth);
  scroller.scrollTop = clamp(scroller.scrollTop, top + ROW - scroller.clientHeight, top);
  mark(box);
}

/** @returns {number} the method of the marked or else the zoomed box, or -1 */
export function graphMethod() {
  const { key } = marked ?? zoomedBox();
  return key < frames.length ? key : -1;
}

/**
 * @param {number} across 1 to the right, -1 to the left
 * @param {number} down 1 or -1, on the screen
 */
export function moveInGraph(across, down) {
  const from = marked && placeOf(marked) ? marked : startingBox();
  const deeper = state.view === "flame" ? -down : down;
  const row = shownRows()[from.depth + deeper]?.filter(({ run }) => !run) ?? [];
  const places =
    deeper > 0
      ? row.filter(({ box }) => box.parent === from).sort((a, b) => b.width - a.width)
      : row.slice(Math.max(row.findIndex(({ box }) => box === from) + across, 0));
  reveal((deeper < 0 ? from.parent : places[0]?.box) ?? from);
}

export function zoomIn() {
  const box = marked;
  if (!box) return;
  zoomTo(box);
  mark(box);
}

export function zoomOut() {
  zoomTo(zoomedBox().parent ?? zoomedBox());
}

/** The outermost boxes that match the search, widest first: as many as have been asked for. */
const matchWalk = remembered(
  () => [shownBoxes(), shownMatches()],
  () => ({ waiting: [shownBoxes().root], found: /** @type {Box[]} */ ([]) }),
);

/** @param {number} step 1 for the next narrower match, -1 for the last */
export function zoomToMatch(step) {
  const [boxes, matches, { waiting, found }] = [shownBoxes(), shownMatches(), matchWalk()];
  const wanted = Math.max(found.indexOf(zoomedBox()) + step, 0);
  while (matches && waiting.length && found.length <= wanted) {
    const widest = waiting.reduce((most, box, i) => (box.size > waiting[most].size ? i : most), 0);
    const [box] = waiting.splice(widest, 1);
    if (matches.frames[box.key]) found.push(box);
    else {
      for (const child of boxes.open(box)) {
        if (child.size && boxes.holds(child, matches.nodes)) waiting.push(child);
      }
    }
  }
  if (found.length) zoomTo(found[wanted % found.length]);
}

/**
 * Frames that all stacks share tell little, so they give way if they would take half the window.
 * @returns {Box} the zoomed box; or with no zoom, the last of such a trunk
 */
function startingBox() {
  const rows = shownRows();
  /** @type {(place: Place) => boolean} */
  const isTrunk = ({ width }) => width >= TRUNK_SHARE * rows[0][0].width;
  const fork = rows.findIndex((row) => !row.some(isTrunk));
  const isLong = !zoomedBox().parent && !state.focus && fork * ROW > scroller.clientHeight / 2;
  return (isLong && rows[fork - 1].find(isTrunk)?.box) || zoomedBox();
}

/** It scrolls to the starting box, and as much as possible of what lies beyond that. */
const scrollToZoomed = remembered(
  () => [zoomedBox(), state.view, scroller.clientHeight, shownRows().length],
  () => {
    const { depth } = startingBox();
    const fitting = Math.floor(scroller.clientHeight / ROW);
    const skipped = clamp(shownRows().length - fitting, 0, depth - 3) * ROW;
    const atRoot = graphHeight() - scroller.clientHeight;
    scroller.scrollTop = state.view === "flame" ? atRoot - skipped : skipped;
  },
);

export function showGraph() {
  element("graph").style.height = `${graphHeight()}px`;
  element("empty").hidden = shownBoxes().root.size > 0;
  scrollToZoomed();
  drawGraph();
  mark(null);
}

export function setUpGraph() {
  const canvas = element("canvas");
  /** @type {Box | null} the first click of two has moved the boxes */
  let clicked = null;
  canvas.addEventListener("mousemove", (event) => {
    const box = boxAt(event);
    mark(box);
    canvas.style.cursor = box ? "pointer" : "";
    if (box) showTooltip(event, boxName(box), boxDetails(box));
    else hideTooltip();
  });
  canvas.addEventListener("mouseleave", () => {
    mark(null);
    hideTooltip();
  });
  canvas.addEventListener("click", (event) => {
    if (event.detail > 1) return;
    clicked = boxAt(event);
    if (clicked) zoomTo(clicked);
  });
  canvas.addEventListener("dblclick", () => {
    if (clicked && clicked.frame >= 0) change({ focus: clicked.key.toString(36), zoom: "" }, false);
  });
  scroller.addEventListener("scroll", () => state.view !== "table" && drawGraph());
}
