// The parts that a summary is made of.
import { add, element } from "./dom.js";
import { linkTo } from "./state.js";

/**
 * @template Row
 * @typedef {[heading: string, style: string, fill: (row: Row, cell: HTMLElement) => string | void]} Field
 */

/** Longer tables show the rest on request. */
const FIRST_ROWS = 10;

/** The ids of the sections that show all their rows. */
const unfolded = new Set();

/**
 * @param {string} id
 * @param {string} heading
 * @param {string} [note]
 * @returns {HTMLElement}
 */
export function addSection(id, heading, note = "") {
  const section = add(element("summary"), "section");
  section.id = id;
  add(add(section, "h2", heading), "span", note && ` ${note}`);
  return section;
}

/**
 * @param {Element} parent
 * @param {string} text
 * @param {Partial<import("./state.js").State>} changes that following it makes
 * @returns {HTMLElement}
 */
export function addLink(parent, text, changes) {
  const link = add(parent, "a", text);
  link.setAttribute("href", linkTo(changes));
  return link;
}

/**
 * @template Row
 * @param {HTMLElement} section
 * @param {Field<Row>[]} fields
 * @param {Row[]} rows
 */
export function addTable(section, fields, rows) {
  const table = add(section, "table");
  const headings = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  /** @type {(count: number) => void} */
  const grow = (count) => {
    for (const row of rows.slice(body.childElementCount, count)) {
      const line = add(body, "tr");
      for (const [, style, fill] of fields) {
        const cell = add(line, "td", "", style);
        const text = fill(row, cell);
        if (text) cell.textContent = cell.title = text;
      }
    }
  };
  for (const [heading, style] of fields) add(headings, "th", heading, style);
  grow(unfolded.has(section.id) ? rows.length : FIRST_ROWS);
  if (body.childElementCount === rows.length) return;
  const more = add(section, "button", `Show ${rows.length - FIRST_ROWS} more`);
  more.addEventListener("click", () => {
    unfolded.add(section.id);
    grow(rows.length);
    more.remove();
  });
}
