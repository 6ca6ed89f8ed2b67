// Start the page, and show it anew whenever the state or the window changes.
import { isDark, prefersDark } from "./colours.js";
import { element } from "./dom.js";
import { setUpGraph, showGraph } from "./graph.js";
import { setUpHeader, showHeader } from "./header.js";
import { setUpHeatmap, showHeatmap } from "./heatmap.js";
import { setUpKeys } from "./keys.js";
import { baseline } from "./profile.js";
import { followState, state } from "./state.js";
import { setUpTable, showTable } from "./table.js";
import { hideTooltip } from "./tooltip.js";

function showPage() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  document.body.className = baseline ? "diff" : "";
  element("scroller").hidden = state.view === "table";
  element("table").hidden = state.view !== "table";
  hideTooltip();
  showHeader();
  showHeatmap();
  if (state.view === "table") showTable();
  else showGraph();
}

setUpHeader();
setUpHeatmap();
setUpGraph();
setUpTable();
setUpKeys();
followState(showPage);
window.addEventListener("resize", showPage);
prefersDark.addEventListener("change", showPage);
