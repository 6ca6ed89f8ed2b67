// Usage: flame_svg.cjs FILE STEPS
// Use an SVG flame graph as a person would, and print what it shows at first and after each step.
// STEPS is a JSON list of ["click", frame name], ["search", text] and ["reset"].
const { pathToFileURL } = require("node:url");
const { report } = require("./browser.cjs");

/** Runs in the page. */
function observe() {
  const whole = Number(document.documentElement.getAttribute("data-width"));
  const frames = [...document.querySelectorAll("#frames g")].map((group) => ({
    name: group.querySelector("title").textContent.replace(/ \([^(]*$/, ""),
    label: group.querySelector("text").textContent,
    share: group.querySelector("rect").getBoundingClientRect().width / whole,
    highlighted: getComputedStyle(group.querySelector("rect")).fill === "rgb(232, 121, 249)",
  }));
  return {
    frames: frames.filter(({ share }) => share > 0),
    status: document.getElementById("status").textContent,
    hacked: "hacked" in globalThis,
  };
}

report(async (page) => {
  const actions = {
    click: (name) => page.locator("#frames g", { hasText: name }).first().click(),
    reset: () => page.click("#reset"),
    search: (text) => {
      page.once("dialog", (dialog) => dialog.accept(text));
      return page.click("#search");
    },
  };

  await page.goto(pathToFileURL(process.argv[2]).href);
  const views = [await page.evaluate(observe)];
  for (const [action, ...args] of JSON.parse(process.argv[3])) {
    await actions[action](...args);
    views.push(await page.evaluate(observe));
  }
  return { views };
});
