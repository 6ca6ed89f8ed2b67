// The note beside the pointer, and the line at the foot of the page.
import { add, clamp, element } from "./dom.js";

/**
 * @param {{clientX: number, clientY: number}} pointer
 * @param {string} heading
 * @param {string[][]} rows each a label and its text; those without a text are left out
 */
export function showTooltip({ clientX, clientY }, heading, rows) {
  const tooltip = element("tooltip");
  tooltip.replaceChildren();
  add(tooltip, "strong", heading);
  const list = add(tooltip, "dl");
  for (const [label, text] of rows.filter(([, text]) => text)) {
    add(list, "dt", label);
    add(list, "dd", text);
  }
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { offsetWidth, offsetHeight } = tooltip;
  const fitsBelow = clientY + 18 + offsetHeight < window.innerHeight;
  tooltip.style.left = `${clamp(clientX + 14, 0, window.innerWidth - offsetWidth - 8)}px`;
  tooltip.style.top = `${fitsBelow ? clientY + 18 : Math.max(clientY - offsetHeight - 12, 0)}px`;
}

export function hideTooltip() {
  element("tooltip").hidden = true;
}

/**
 * @param {string} text which is cut if the window is narrow
 * @param {string} [figures] which are not
 */
export function showStatus(text, figures = "") {
  element("subject").textContent = text;
  element("figures").textContent = figures && `: ${figures}`;
}

/** @param {string} text */
export function copyText(text) {
  navigator.clipboard?.writeText(text).then(
    () => showStatus(`Copied ${text}`),
    () => showStatus("The browser does not allow copying"),
  );
}
