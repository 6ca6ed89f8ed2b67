// Names made to fit.

const MIN_LABEL = 2;

/**
 * Where the parts of "Namespace.Type.Method(parameters)" begin.
 * @param {string} name
 * @returns {{type: number, method: number, parameters: number}}
 */
export function nameParts(name) {
  const isAddress = name.includes("+0x");
  let [depth, type, method, end] = [0, 0, 0, 0];
  for (; end < name.length && (depth || name[end] !== "(" || !end); end++) {
    depth += Number("<[".includes(name[end])) - Number(">]".includes(name[end]));
    if (depth || isAddress) continue;
    // In "Type..ctor", the second dot is the method's own.
    if (name[end] === "." && end > method) [type, method] = [method, end + 1];
    if (name.startsWith("::", end)) [type, method] = [method, end + 2];
  }
  return { type, method, parameters: end };
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} width
 * @returns {string} as much of its start as fits
 */
export function cutToFit(context, text, width) {
  const start = text.slice(0, Math.ceil(width / 3));
  const whole = context.measureText(start).width;
  if (whole <= width && start === text) return text;
  let length = Math.floor(Math.min(width / whole, 1) * start.length);
  while (length >= MIN_LABEL && context.measureText(`${text.slice(0, length)}…`).width > width) {
    length--;
  }
  return length < MIN_LABEL ? "" : `${text.slice(0, length)}…`;
}

/**
 * A name that does not fit loses its namespaces, then its parameters, then its type.
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {number} width
 * @returns {string}
 */
export function fitName(context, name, width) {
  /** @type {(text: string) => boolean} */
  const fits = (text) => text.length * 3 < width && context.measureText(text).width <= width;
  if (fits(name)) return name;
  const { type, method, parameters } = nameParts(name);
  return (
    [name.slice(type), name.slice(type, parameters)].find(fits) ??
    cutToFit(context, name.slice(method, parameters), width)
  );
}
