// The flame, icicle and inverted graphs. The canvas covers only the rows that are in view.
import { amount, counted, percent } from "./amounts.js";
import { pathTo } from "./boxes.js";
import { shownSeries } from "./choice.js";
import { boxColours } from "./colours.js";
import { clamp, element, freshCanvas, styleValue } from "./dom.js";
import { cutToFit, fitName, nameParts } from "./labels.js";
import { layOut } from "./layout.js";
import { baseline, types } from "./profile.js";
import {
  describeChange,
  describeWeight,
  nameOf,
  shownBoxes,
  shownMatches,
  shownSearch,
  zoomedBox,
} from "./scene.js";
import { data, findOutermost, frames, ownMethods } from "./stacks.js";
import { change, endGesture, remembered, showsGraph, state, zoomKey } from "./state.js";
import { hideTooltip, showStatus, showTooltip } from "./tooltip.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {import("./layout.js").Place} Place */

const ROW = 19;
const SLIVER = 3;
const SHARED_TRUNK = 0.95;
const MIN_LABELLED_WIDTH = 24;
const GRAPH_HINT =
  "Click a frame to zoom, and double-click it for all its calls. Press ? for keys.";

const scroller = element("scroller");

/** @type {Place | null} under the pointer, or where the arrow keys have led */
let marked = null;

const ownNodes = remembered(
  () => [shownBoxes().entries.tree],
  () => findOutermost(shownBoxes().entries.tree, ownMethods),
);

/**
 * The frames that lead from a thread's start to the application tell little.
 * @param {Box} box
 * @returns {boolean}
 */
function isOnTheWay(box) {
  const [frame, own] = [frames[box.frame], ownNodes()];
  if (!frame || frame.isOwn || frame.isLabel || shownSearch().found?.[box.key]) return false;
  return shownBoxes().holds(box, (node) => own[node] > 0);
}

/** @returns {boolean} whether the graph starts at the threads' roots */
export function showsRoots() {
  const { isInverted, focus } = shownBoxes().shape;
  return !isInverted && focus < 0 && !state.mine && !zoomedBox().parent && !data.findings.heap;
}

const shownRows = remembered(
  () => [zoomedBox(), element("graph").clientWidth, state.roots, shownSearch().found],
  () => {
    const mayFold = showsRoots() && !state.roots ? isOnTheWay : undefined;
    return layOut(shownBoxes(), zoomedBox(), element("graph").clientWidth, mayFold);
  },
);

/** @returns {number} of all rows, or of the window if that is more */
function graphHeight() {
  return Math.max(shownRows().length * ROW, scroller.clientHeight);
}

/**
 * @param {number} row
 * @returns {number} its top
 */
function rowTop(row) {
  return state.view === "flame" ? graphHeight() - (row + 1) * ROW : row * ROW;
}

/**
 * @param {Place} place
 * @returns {string}
 */
function placeName({ box, trunk }) {
  if (!trunk) return nameOf(box.key);
  const [first, last] = [trunk[0], trunk[trunk.length - 1]].map(({ key }) => {
    const { type, parameters } = nameParts(nameOf(key));
    return nameOf(key).slice(type, parameters);
  });
  return `+ ${counted(trunk.length, "frame")}, ${first} to ${last}`;
}

/**
 * @param {Box} box
 * @returns {string} its share, or in a comparison the change of that
 */
function boxFigure({ size, weight, before }) {
  if (!baseline) return `${(100 * size).toFixed(1)}%`;
  return (before ? "" : "new ") + describeChange(weight, before);
}

/**
 * What holds for a whole drawing, which may have 50,000 places.
 * @typedef {object} Pen
 * @property {CanvasRenderingContext2D} context
 * @property {(box: Box) => string} colourOf
 * @property {Uint8Array | undefined} matched by key, during a search
 * @property {number} zoomedDepth
 * @property {string[]} inks for text, a match, the text of a match, and a folded trunk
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
  const [{ context, inks }, { box, x, run, trunk }] = [pen, place];
  const isMatch = isMatched(pen, place);
  const isCaller = box.depth < pen.zoomedDepth;
  const isDimmed = pen.matched ? !isMatch : isCaller;
  context.globalAlpha = isDimmed ? 0.4 : run ? 0.7 : 1;
  context.fillStyle = isMatch ? inks[1] : trunk ? inks[3] : pen.colourOf(box);
  context.fillRect(x, y, place.width > SLIVER ? width - 1 : width, ROW - 1);
  if (width < MIN_LABELLED_WIDTH) return;
  context.globalAlpha = isDimmed ? 0.75 : 1;
  context.fillStyle = inks[isMatch ? 2 : 0];
  const label = (box.frame < 0 || trunk ? cutToFit : fitName)(context, placeName(place), width - 8);
  context.fillText(label, x + 4, y + ROW / 2);
  const end = x + 4 + context.measureText(label).width;
  // What has vanished is struck out.
  if (baseline && !box.weight) context.fillRect(x + 4, y + ROW / 2 - 1, end - x - 4, 1);
  if (isCaller || x + width - end < (baseline ? 88 : 64)) return;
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
    inks: ["text", "match", "match-text", "line"].map(styleValue),
    context: freshCanvas("canvas", element("graph").clientWidth, height),
    colourOf: boxColours(),
    matched: shownMatches()?.keys,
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

/** @param {Place | null} place */
function mark(place) {
  const outline = element("outline");
  const told = place ?? zoomedPlace();
  marked = place;
  outline.hidden = !place;
  if (!place && !told.parent) showStatus(GRAPH_HINT);
  else showStatus(placeName(told), describeWeight(told.box.weight, told.box.before));
  if (!place) return;
  outline.style.left = `${place.x}px`;
  outline.style.top = `${rowTop(place.row)}px`;
  outline.style.width = `${Math.max(place.width - 1, 2)}px`;
}

/** @returns {Place} */
function zoomedPlace() {
  return shownRows()[zoomedBox().depth][0];
}

/**
 * @param {Place} place
 * @returns {string[][]} for its tooltip
 */
function placeDetails({ box, trunk }) {
  const total = ["Total", describeWeight(box.weight, box.before)];
  if (trunk) return [total, ["Folded", "Click to show them"]];
  const series = shownSeries();
  const { module, shade } = frames[box.frame] ?? {};
  const children = shownBoxes()
    .open(box)
    .filter(({ key }) => !types[key]);
  /** @type {(side: "weight" | "before") => number} */
  const own = (side) => children.reduce((rest, child) => rest - child[side], box[side]);
  const samples = Math.max(Math.round((box.weight / series.weight) * series.samples), 1);
  const [zoomed, hasSelf] = [zoomedBox(), state.view !== "inverted" && !types[box.key]];
  return [
    total,
    ["Self", hasSelf ? describeWeight(own("weight"), own("before")) : ""],
    [
      "Measured",
      baseline ? `${amount(box.before, baseline.unit)} → ${amount(box.weight, series.unit)}` : "",
    ],
    ["Of zoomed", zoomed.parent && box.depth > zoomed.depth ? percent(box.size / zoomed.size) : ""],
    ["Samples", series.isTimed && !baseline ? `about ${amount(samples, "count")}` : ""],
    ["Module", module],
    ["Kind", types[box.key] ? "type" : data.shades[shade]?.legend],
  ];
}

/**
 * @param {MouseEvent} event
 * @returns {Place | null}
 */
function placeAt({ offsetX, offsetY }) {
  const y = offsetY + scroller.scrollTop;
  const row = shownRows()[Math.floor((state.view === "flame" ? graphHeight() - 1 - y : y) / ROW)];
  /** @type {(slack: number) => Place | undefined} */
  const near = (slack) =>
    row?.find(({ x, width }) => offsetX >= x - slack && offsetX < x + width + slack);
  return near(0) ?? near(1.5) ?? null;
}

/**
 * @param {Box} box
 * @param {string} [gesture]
 */
function zoomTo(box, gesture) {
  change({ [zoomKey()]: pathTo(box) }, gesture);
}

/**
 * @param {Place} place to zoom to, or to unfold
 * @param {string} [gesture]
 */
function enter({ box, trunk }, gesture) {
  if (trunk) change({ roots: "1" });
  else zoomTo(box, gesture);
}

/** @returns {number} the method of the marked or else the zoomed box, or -1 */
export function graphMethod() {
  const { key } = marked?.box ?? zoomedBox();
  return key < frames.length ? key : -1;
}

/**
 * @param {number} across 1 to the right, -1 to the left
 * @param {number} down 1 or -1, on the screen
 */
export function moveInGraph(across, down) {
  const from = marked ?? startingPlace();
  const deeper = state.view === "flame" ? -down : down;
  const row = shownRows()[from.row + deeper]?.filter(({ run }) => !run) ?? [];
  const places =
    deeper > 0
      ? row.filter(({ parent }) => parent === from).sort((a, b) => b.width - a.width)
      : row.slice(Math.max(row.indexOf(from) + across, 0));
  const to = (deeper < 0 ? from.parent : places[0]) ?? from;
  const top = rowTop(to.row);
  scroller.scrollTop = clamp(scroller.scrollTop, top + ROW - scroller.clientHeight, top);
  mark(to);
}

export function zoomIn() {
  if (!marked) return;
  enter(marked);
  mark(zoomedPlace());
}

export function zoomOut() {
  zoomTo(zoomedBox().parent ?? zoomedBox());
}

/** @param {number} step 1 for the next narrower match, -1 for the one before */
export function zoomToMatch(step) {
  const box = shownMatches()?.next(shownBoxes(), zoomedBox(), step);
  if (box) zoomTo(box);
}

/**
 * Frames that all stacks share tell little, so they give way if they would take half the window.
 * @returns {Place} the zoomed one; or with no zoom, the last of those
 */
function startingPlace() {
  const rows = shownRows();
  /** @type {(place: Place) => boolean} */
  const isShared = ({ width }) => width >= SHARED_TRUNK * rows[0][0].width;
  const fork = rows.findIndex((row) => !row.some(isShared));
  const isLong = !zoomedBox().parent && !state.focus && fork * ROW > scroller.clientHeight / 2;
  return (isLong && !state.roots && rows[fork - 1].find(isShared)) || zoomedPlace();
}

/** It scrolls to the starting place, and as much as possible of what lies beyond that. */
const scrollToZoomed = remembered(
  () => [zoomedBox(), state.view, scroller.clientHeight, shownRows().length],
  () => {
    const fitting = Math.floor(scroller.clientHeight / ROW);
    const skipped = clamp(shownRows().length - fitting, 0, startingPlace().row - 3) * ROW;
    const atRoot = graphHeight() - scroller.clientHeight;
    scroller.scrollTop = state.view === "flame" ? atRoot - skipped : skipped;
  },
);

/** @returns {boolean} */
export function hasFoldedRoots() {
  return shownRows().some((row) => row.some(({ trunk }) => trunk));
}

export function showGraph() {
  element("graph").style.height = `${graphHeight()}px`;
  element("empty").hidden = shownBoxes().root.size > 0;
  scrollToZoomed();
  drawGraph();
  mark(null);
}

export function setUpGraph() {
  const canvas = element("canvas");
  /** @type {Place | null} the first click of two has moved the boxes */
  let clicked = null;
  canvas.addEventListener("mousemove", (event) => {
    const place = placeAt(event);
    mark(place);
    canvas.style.cursor = place ? "pointer" : "";
    if (place) showTooltip(event, placeName(place), placeDetails(place));
    else hideTooltip();
  });
  canvas.addEventListener("mouseleave", () => {
    mark(null);
    hideTooltip();
  });
  canvas.addEventListener("click", (event) => {
    if (event.detail > 1) return;
    clicked = placeAt(event);
    endGesture();
    if (clicked) enter(clicked, "click");
  });
  canvas.addEventListener("dblclick", () => {
    if (!clicked || clicked.trunk || clicked.box.frame < 0) return;
    change({ focus: clicked.box.key.toString(36), [zoomKey()]: "" }, "click");
  });
  scroller.addEventListener("scroll", () => showsGraph() && drawGraph());
}
