// Zoom and search for the SVG flame graph. The picture is complete without it. It has all stacks as
// data, and so finds and draws the frames that are too narrow to be in the picture.
import { amount, percent } from "./amounts.js";
import { Boxes } from "./boxes.js";
import { element } from "./dom.js";
import { fitName } from "./labels.js";
import { layOut } from "./layout.js";
import { Matches } from "./matches.js";
import { changeColour } from "./palette.js";
import { searchNames } from "./search.js";
import { selectEntries } from "./selection.js";
import { data, frames } from "./stacks.js";
import { unpackCells } from "./unpack.js";

/** @typedef {import("./boxes.js").Box} Box */

const BAR_HEIGHT = 30;
const SVG_HINT = "Click a frame to zoom. Keys: / search, n and N next match, Backspace, Esc";
const BAR_STYLE = `display:flex;align-items:center;gap:8px;box-sizing:border-box;height:100%;
  padding:0 10px;border-top:1px solid #d9dde3;background:#f3f5f7;color:#111;
  font:12px sans-serif;white-space:nowrap`;

const picture = document.documentElement;
const [margin, graphWidth, rowHeight, graphTop, pictureBottom] = [
  "margin",
  "width",
  "row",
  "top",
  "bottom",
].map((name) => Number(picture.getAttribute(`data-${name}`)));
const footerHeight = Number(picture.getAttribute("height")) - pictureBottom;
const [cells, oldCells] = await Promise.all(data.series.map(({ cells }) => unpackCells(cells)));
const shape = { isInverted: false, byLane: false, byWeight: false, focus: -1, width: "after" };
const entries = selectEntries(cells, oldCells, () => true, false);
const boxes = new Boxes(entries, shape);
const ruler = /** @type {CanvasRenderingContext2D} */ (
  /** @type {HTMLCanvasElement} */ (addHtml(null, "canvas")).getContext("2d")
);
ruler.font = "11px monospace";

const drawing = addSvg(picture, "g", { id: "drawing", fill: "#111" });
const barFrame = addSvg(picture, "foreignObject", { height: BAR_HEIGHT });
const bar = addHtml(barFrame, "div", { style: BAR_STYLE });
const field = /** @type {HTMLInputElement} */ (
  addHtml(bar, "input", {
    id: "search",
    type: "search",
    placeholder: "Search",
    style: "min-width:0",
  })
);
const patternLabel = addHtml(bar, "label");
const patternBox = /** @type {HTMLInputElement} */ (
  addHtml(patternLabel, "input", { id: "regex", type: "checkbox", style: "vertical-align:-2px" })
);
const resetButton = addHtml(bar, "button", { id: "reset" });
const statusLine = addHtml(bar, "span", { id: "status", role: "status" });

let zoomed = boxes.root;
let search = searchNames([], "", false, () => {});
/** @type {Matches | null} */
let matches = null;
/** @type {import("./layout.js").Place[][]} */
let rows = [];
let bottom = pictureBottom;

/** @typedef {Record<string, string | number>} Attributes */

/** @type {(namespace: string, parent: Element | null, tag: string, attributes?: Attributes) => Element} */
function addIn(namespace, parent, tag, attributes = {}) {
  const child = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, String(value));
  return parent?.appendChild(child) ?? child;
}

/** @type {(parent: Element, tag: string, attributes?: Attributes) => Element} */
function addSvg(parent, tag, attributes) {
  return addIn("2000/svg", parent, tag, attributes);
}

/** @type {(parent: Element | null, tag: string, attributes?: Attributes) => Element} */
function addHtml(parent, tag, attributes) {
  return addIn("1999/xhtml", parent, tag, attributes);
}

/**
 * @param {{weight: number, before: number}} part
 * @returns {string} as the picture's own titles have it
 */
function describePart({ weight, before }) {
  const earlier = oldCells ? `, before ${percent(before / entries.totalBefore)}` : "";
  return `${amount(weight, data.series[0].unit)}, ${percent(weight / entries.total)}${earlier}`;
}

/** @param {import("./layout.js").Place} place */
function drawFrame({ box, row, x, width, run }) {
  const group = addSvg(drawing, "g", row < zoomed.depth ? { opacity: 0.55 } : {});
  const [y, { name, colour }] = [bottom - row * rowHeight, frames[box.frame]];
  const isMatch = (run ?? [box]).some(({ key }) => matches?.keys[key]);
  const plain = oldCells ? changeColour(box.size, box.before / entries.totalBefore, false) : colour;
  const fill = isMatch ? "#e879f9" : plain;
  addSvg(group, "title").textContent = `${name} (${describePart(box)})`;
  addSvg(group, "rect", { x: margin + x, y, width, height: rowHeight - 1, rx: run ? 0 : 2, fill });
  const label = width > 20 ? fitName(ruler, name, width - 6) : "";
  if (label) addSvg(group, "text", { x: margin + x + 3, y: y + 12 }).textContent = label;
}

/** It stays at the foot of the window, wherever the picture is scrolled to. */
function placeBar() {
  const { left, top, width, height } = picture.getBoundingClientRect();
  const { width: windowWidth = width, height: windowHeight = height } = visualViewport ?? {};
  barFrame.setAttribute("x", String(Math.max(-left, 0)));
  barFrame.setAttribute("y", String(Math.min(windowHeight - top, height) - BAR_HEIGHT));
  barFrame.setAttribute("width", String(Math.min(width, windowWidth)));
}

/** @returns {string} */
function describeSearch() {
  if (!matches) return search.isBusy ? "Searching…" : search.problem || SVG_HINT;
  const place = matches.placeOf(boxes, zoomed);
  if (!matches.weight && !matches.before) return "No match";
  return `Matched ${describePart(matches)}${place && `; ${place}`}`;
}

function draw() {
  const isChanged = Boolean(zoomed.parent || matches);
  rows = layOut(boxes, zoomed, graphWidth);
  bottom = Math.max(pictureBottom, isChanged ? graphTop + (rows.length - 1) * rowHeight : 0);
  picture.setAttribute("height", String(bottom + footerHeight));
  picture.setAttribute("viewBox", `0 0 ${graphWidth + 2 * margin} ${bottom + footerHeight}`);
  element("frames").style.display = element("narrow").style.display = isChanged ? "none" : "";
  drawing.replaceChildren();
  if (isChanged) rows.slice(1).flat().forEach(drawFrame);
  resetButton.toggleAttribute("hidden", !zoomed.parent);
  statusLine.textContent = describeSearch();
  statusLine.setAttribute("aria-busy", String(search.isBusy));
  placeBar();
}

/** @param {Box | null | undefined} box */
function zoomTo(box) {
  if (!box) return;
  zoomed = box;
  draw();
  const y = picture.getBoundingClientRect().top + bottom - zoomed.depth * rowHeight;
  const lowest = innerHeight - BAR_HEIGHT - 3 * rowHeight;
  if (y < innerHeight / 3 || y > lowest) scrollBy(0, y - lowest);
}

function takeAnswer() {
  matches = search.found && new Matches(entries, search.found, shape);
  draw();
}

function startSearch() {
  const names = frames.map(({ name }) => name);
  search = searchNames(names, field.value, patternBox.checked, takeAnswer);
  takeAnswer();
}

/** @param {MouseEvent} event */
function onClick({ target, clientX, clientY }) {
  if (bar.contains(/** @type {Node} */ (target))) return;
  const { left, top } = picture.getBoundingClientRect();
  const [at, row] = [clientX - left - margin, Math.ceil((bottom + top - clientY) / rowHeight)];
  if (row > 0) zoomTo(rows[row]?.find(({ x, width }) => at >= x && at < x + width)?.box);
}

function undo() {
  if (zoomed.parent) return zoomTo(boxes.root);
  field.value = "";
  startSearch();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  /** @type {(step: number) => () => void} */
  const stepping = (step) => () => zoomTo(matches?.next(boxes, zoomed, step));
  const enterField = () => {
    field.focus();
    field.select();
  };
  /** @type {Record<string, () => void>} */
  let actions = {
    "/": enterField,
    n: stepping(1),
    N: stepping(-1),
    Backspace: () => zoomTo(zoomed.parent),
    Escape: undo,
  };
  if (event.target === field) {
    actions = { Enter: stepping(event.shiftKey ? -1 : 1), Escape: () => field.blur() };
  }
  if (event.ctrlKey || event.metaKey) actions = { f: enterField };
  if (!Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
}

patternLabel.append("Regex");
resetButton.append("Reset zoom");
field.setAttribute("aria-label", "Search frames");
element("frames").style.cursor = "pointer";
drawing.setAttribute("cursor", "pointer");
bar.addEventListener("input", startSearch);
resetButton.addEventListener("click", () => zoomTo(boxes.root));
picture.addEventListener("click", onClick);
window.addEventListener("keydown", onKey);
for (const type of ["scroll", "resize"]) window.addEventListener(type, placeBar);
draw();
