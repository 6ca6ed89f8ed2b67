// Start the page, and show it anew whenever the state or the window changes.
import { isDark, prefersDark } from "./colours.js";
import { element } from "./dom.js";
import { setUpGraph, showGraph } from "./graph.js";
import { setUpHeader, showHeader } from "./header.js";
import { setUpHeatmap, showHeatmap } from "./heatmap.js";
import { setUpKeys } from "./keys.js";
import { baseline } from "./profile.js";
import { followState, showsGraph, state } from "./state.js";
import { showSummary } from "./summary.js";
import { setUpTable, showTable } from "./table.js";
import { hideTooltip } from "./tooltip.js";

function showPage() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  document.body.className = baseline ? "diff" : "";
  document.body.dataset.view = state.view;
  element("scroller").hidden = !showsGraph();
  element("summary").hidden = state.view !== "summary";
  element("table").hidden = state.view !== "table";
  element("more").textContent = "";
  hideTooltip();
  showHeader();
  showHeatmap();
  if (showsGraph()) showGraph();
  else if (state.view === "table") showTable();
  else showSummary();
}

setUpHeader();
setUpHeatmap();
setUpGraph();
setUpTable();
setUpKeys();
followState(showPage);
window.addEventListener("resize", showPage);
prefersDark.addEventListener("change", showPage);
