// Draws each figure that the server put in the page, in the page's own colours.

function loadPlotly() {
  return new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src: "/_static/plotly.min.js", onload, onerror }));
  });
}

function themed(layout, traces) {
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(name).trim();
  const axis = { automargin: true, fixedrange: true, zeroline: false, gridcolor: colour("--line"), linecolor: colour("--edge") };
  return {
    barmode: "stack",
    bargap: 0.22,
    hovermode: "x unified",
    showlegend: traces > 1,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { family: style.fontFamily, size: 12, color: colour("--soft") },
    paper_bgcolor: colour("--card"),
    plot_bgcolor: colour("--card"),
    hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--edge"), font: { color: colour("--text") }, namelength: -1 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
    ...layout,
    xaxis: { ...axis, showgrid: false, showline: true, showspikes: false, tickangle: 0, ticklabelstandoff: 4, ...layout.xaxis },
    yaxis: { ...axis, showline: false, rangemode: "tozero", nticks: 5, ticklabelstandoff: 6, ...layout.yaxis },
  };
}

async function draw(element) {
  const { data, layout } = JSON.parse(element.dataset.figure);
  const text = getComputedStyle(element).color;
  for (const trace of data) if (trace.textfont) trace.textfont.color = text;
  // Plotly would let a category axis's labels overlap.
  if (layout.meta?.labelLength) {
    const fitting = Math.max((element.clientWidth - 60) / (7 * layout.meta.labelLength + 24), 1);
    Object.assign(layout.xaxis, { tick0: 0, dtick: Math.ceil(layout.xaxis.categoryarray.length / fitting) });
  }
  for (const trace of data.filter((each) => each.mode === "text")) {
    const every = Math.ceil((30 * trace.text.length) / (element.clientWidth - 50));
    trace.text = trace.text.map((text, place) => (place % every ? "" : text));
  }
  if (layout.meta?.height) element.style.height = `${layout.meta.height + (layout.showlegend && element.clientWidth < 400 ? 14 * data.length : 0)}px`;
  await Plotly.newPlot(element, data, themed(layout, data.length), { displayModeBar: false, responsive: true, showTips: false });
  const links = data.some((trace) => trace.meta?.links?.some(Boolean));
  element.classList.toggle("leads", links);
  if (links) element.on("plotly_click", ({ points }) => {
    const link = points.map((point) => point.data.meta?.links[point.pointIndex]).find(Boolean);
    if (link) location.assign(link);
  });
}

export async function drawCharts() {
  const charts = [...document.querySelectorAll("[data-figure]")];
  if (!charts.length) return;
  try {
    await loadPlotly();
  } catch {
    for (const chart of charts) {
      chart.hidden = true;
      chart.parentElement.querySelector("details").open = true;
    }
    return;
  }
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => charts.forEach(draw));
  for (const chart of charts) await draw(chart);
}
