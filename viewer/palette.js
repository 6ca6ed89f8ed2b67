// The colours that src/format/palette.c does not give: those of the dark, and of changes.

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

/**
 * @param {string} light a pastel, as "#rrggbb"
 * @returns {string} a deep colour of the same hue
 */
export function darkened(light) {
  const channels = [1, 3, 5].map((at) => parseInt(light.slice(at, at + 2), 16));
  const least = Math.min(...channels);
  return `rgb(${channels.map((value) => Math.round(8 + 0.3 * least + 0.66 * (value - least)))})`;
}

/**
 * @param {number} now a share of the profile
 * @param {number} before
 * @param {boolean} dark
 * @param {boolean} [isDoubtful] it may be chance
 * @returns {string}
 */
export function changeColour(now, before, dark, isDoubtful) {
  const [same, grown, shrunk] = dark ? DARK_CHANGES : LIGHT_CHANGES;
  const size = (Math.abs(now - before) / (Math.max(now, before) + FAINT_SHARE)) ** 0.7;
  const strength = isDoubtful ? size / 3 : size;
  const goal = now > before ? grown : shrunk;
  return `rgb(${same.map((value, i) => Math.round(value + strength * (goal[i] - value)))})`;
}
