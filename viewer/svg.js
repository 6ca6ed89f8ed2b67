// Zoom and search for the SVG flame graph. The picture is complete without it.

/**
 * @typedef {object} Frame
 * @property {Element} group
 * @property {string} name
 * @property {number} x
 * @property {number} y
 * @property {number} width
 */

(() => {
  const CHARACTER_WIDTH = 6.7;
  const SLACK = 0.002;
  const HINT = "Click a frame to zoom.";
  const margin = Number(document.documentElement.getAttribute("data-margin"));
  const fullWidth = Number(document.documentElement.getAttribute("data-width"));

  /** @type {(id: string) => Element} */
  const element = (id) => /** @type {Element} */ (document.getElementById(id));

  /** @type {Frame[]} */
  const frames = [...element("frames").children].map((group) => {
    const [title, rect] = group.children;
    const [x, y, width] = ["x", "y", "width"].map((key) => Number(rect.getAttribute(key)));
    const text = title.textContent ?? "";
    return { group, name: text.slice(0, text.lastIndexOf(" (")), x, y, width };
  });
  const labels = frames.map(({ group }) => group.children[2].textContent);

  /**
   * As in src/format/svg/writer.c: a name that does not fit loses its namespaces, then its type, then its
   * end.
   * @param {string} name
   * @param {number} width
   * @returns {string}
   */
  function fit(name, width) {
    const room = Math.floor((width - 6) / CHARACTER_WIDTH);
    if (name.length <= room) return name;
    const isAddress = name.includes("+0x");
    let [depth, type, method, end] = [0, 0, 0, 0];
    for (; end < name.length && (depth || name[end] !== "("); end++) {
      depth += Number("<[".includes(name[end])) - Number(">]".includes(name[end]));
      if (name[end] === "." && !depth && !isAddress) [type, method] = [method, end + 1];
    }
    const part = name.slice(end - type < room ? type : method);
    return part.length <= room ? part : room > 3 ? `${part.slice(0, room - 1)}…` : "";
  }

  /** @param {{x: number, y: number, width: number} | null} target */
  function zoom(target) {
    const { x: left, y: top, width: span } = target ?? { x: margin, y: Infinity, width: fullWidth };
    frames.forEach(({ group, name, x, y, width }, index) => {
      const isCaller = y > top && x <= left + SLACK && x + width >= left + span - SLACK;
      const isInside = y <= top && x >= left - SLACK && x + width <= left + span + SLACK;
      group.classList.toggle("hidden", !isCaller && !isInside);
      group.classList.toggle("above", isCaller);
      const newX = isCaller ? margin : margin + ((x - left) * fullWidth) / span;
      const newWidth = isCaller ? fullWidth : (width * fullWidth) / span;
      const [, rect, label] = group.children;
      rect.setAttribute("x", String(newX));
      rect.setAttribute("width", String(newWidth));
      label.setAttribute("x", String(newX + 3));
      label.textContent = target ? fit(name, newWidth) : labels[index];
    });
    element("reset").classList.toggle("hidden", !target);
  }

  /** @param {string} text */
  function search(text) {
    /** @type {RegExp | undefined} */
    let pattern;
    try {
      pattern = new RegExp(text, "i");
    } catch {
      // It is searched for as plain text.
    }
    let [covered, end] = [0, 0];
    for (const { group, name, x, width } of frames) {
      const isInName = name.toLowerCase().includes(text.toLowerCase());
      const matches = text !== "" && (isInName || Boolean(pattern?.test(name)));
      group.classList.toggle("match", matches);
      if (matches && x >= end - SLACK) [covered, end] = [covered + width, x + width];
    }
    const share = ((100 * covered) / fullWidth).toFixed(2);
    element("status").textContent = text ? (end ? `Matched ${share}%` : "No match") : HINT;
  }

  for (const frame of frames) frame.group.addEventListener("click", () => zoom(frame));
  element("reset").addEventListener("click", () => zoom(null));
  element("status").textContent = HINT;
  element("search").classList.remove("hidden");
  element("search").addEventListener("click", () => search(prompt("Regular expression") ?? ""));
})();
