// What flame_html.cjs needs in order to use an SVG flame graph.

/** Runs in the page. */
function observeSvg() {
  const whole = Number(document.documentElement.getAttribute("data-width"));
  const rectangle = (node) => node.getBoundingClientRect();
  const isInWindow = ({ top, bottom }) => top >= 0 && bottom <= innerHeight + 1;
  const isShown = (group) => getComputedStyle(group.parentNode).display !== "none";
  const groups = [...document.querySelectorAll("#frames g, #drawing g")].filter(isShown);
  const frames = groups.map((group) => {
    const [title, box, label] = ["title", "rect", "text"].map((tag) => group.querySelector(tag));
    return {
      name: title.textContent.replace(/ \([^(]*$/, ""),
      title: title.textContent,
      label: label?.textContent ?? "",
      share: box.width.baseVal.value / whole,
      highlighted: box.getAttribute("fill") === "#e879f9",
      overruns: Boolean(label?.textContent) && rectangle(label).right > rectangle(box).right + 1,
      isInWindow: isInWindow(rectangle(box)),
    };
  });
  const status = document.getElementById("status");
  return {
    frames,
    status: isInWindow(rectangle(status)) ? status.textContent : null,
    search: document.getElementById("search").value,
    overflows:
      rectangle(document.getElementById("title")).right > rectangle(document.documentElement).right,
    hacked: "hacked" in globalThis,
  };
}

/** Runs in the page. Gives the middle of the first frame whose title starts with `name`. */
function findFrame(name) {
  const [box] = [...document.querySelectorAll("#frames g, #drawing g")]
    .filter((group) => group.querySelector("title").textContent.startsWith(name))
    .filter((group) => getComputedStyle(group.parentNode).display !== "none")
    .map((group) => group.querySelector("rect").getBoundingClientRect());
  return [box.x + box.width / 2, box.y + box.height / 2];
}

module.exports = { findFrame, observeSvg };
