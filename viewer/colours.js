// The colours of boxes: by kind of frame, by change, or for a match.
import { baseline, frames } from "./profile.js";
import { remembered, sharesOf, shownEntries } from "./scene.js";
import { state } from "./state.js";

const PLAIN_BOX = "#cfd4db";

/** Unchanged, grown and shrunk. */
const LIGHT_CHANGES = [
  [226, 229, 233],
  [250, 105, 90],
  [90, 160, 250],
];
const DARK_CHANGES = [
  [58, 64, 73],
  [190, 48, 42],
  [32, 100, 200],
];

/** A change of this share of the whole, or less, may well be chance, and is drawn paler. */
const FAINT_SHARE = 0.002;

export const prefersDark = window.matchMedia("(prefers-color-scheme: dark)");

/** @returns {boolean} */
export function isDark() {
  return state.theme === "dark" || (state.theme !== "light" && prefersDark.matches);
}

/**
 * @param {string} light a pastel, as "#rrggbb"
 * @param {boolean} [dark]
 * @returns {string} that, or in the dark a deep colour of the same hue
 */
export function themed(light, dark = isDark()) {
  if (!dark) return light;
  const channels = [1, 3, 5].map((at) => parseInt(light.slice(at, at + 2), 16));
  const least = Math.min(...channels);
  return `rgb(${channels.map((value) => Math.round(8 + 0.3 * least + 0.66 * (value - least)))})`;
}

/**
 * @param {number} now a share of the profile
 * @param {number} before
 * @param {boolean} [dark]
 * @returns {string}
 */
export function changeColour(now, before, dark = isDark()) {
  const [same, grown, shrunk] = dark ? DARK_CHANGES : LIGHT_CHANGES;
  const strength = (Math.abs(now - before) / (Math.max(now, before) + FAINT_SHARE)) ** 0.7;
  const goal = now > before ? grown : shrunk;
  return `rgb(${same.map((value, i) => Math.round(value + strength * (goal[i] - value)))})`;
}

export const boxColours = remembered(
  () => [isDark(), shownEntries()],
  /** @returns {(box: import("./boxes.js").Box) => string} */
  () => {
    const [[perWeight, perBefore], dark] = [sharesOf(1, 1), isDark()];
    /** @type {string[]} by one more than the frame */
    const known = new Array(frames.length + 1);
    return baseline
      ? ({ weight, before }) => changeColour(weight * perWeight, before * perBefore, dark)
      : ({ frame }) => (known[frame + 1] ??= themed(frames[frame]?.[3] ?? PLAIN_BOX, dark));
  },
);
