// The theme, and the colours of boxes in it: by shade, or by change.
import { changeColour, darkened } from "./palette.js";
import { baseline } from "./profile.js";
import { mayBeChance, sharesOf, shownEntries } from "./scene.js";
import { frames } from "./stacks.js";
import { remembered, state } from "./state.js";

const PLAIN_BOX = "#cfd4db";

export const prefersDark = window.matchMedia("(prefers-color-scheme: dark)");

/** @returns {boolean} */
export function isDark() {
  return state.theme === "dark" || (state.theme !== "light" && prefersDark.matches);
}

/**
 * @param {string} light as "#rrggbb"
 * @returns {string}
 */
export function themed(light) {
  return isDark() ? darkened(light) : light;
}

export const boxColours = remembered(
  () => [isDark(), shownEntries()],
  /** @returns {(box: import("./boxes.js").Box) => string} */
  () => {
    const [[perWeight, perBefore], dark] = [sharesOf(1, 1), isDark()];
    /** @type {string[]} by one more than the frame */
    const known = new Array(frames.length + 1);
    return baseline
      ? ({ weight, before }) =>
          changeColour(weight * perWeight, before * perBefore, dark, mayBeChance(weight, before))
      : ({ frame }) => (known[frame + 1] ??= themed(frames[frame]?.colour ?? PLAIN_BOX));
  },
);
