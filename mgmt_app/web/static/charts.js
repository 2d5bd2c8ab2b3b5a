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
  await Plotly.newPlot(element, data, themed(layout, data.length), { displayModeBar: false, responsive: true, showTips: false });
  const links = data.some((trace) => trace.meta?.links?.length);
  element.classList.toggle("leads", links);
  if (links) element.on("plotly_click", ({ points: [point] }) => location.assign(point.data.meta.links[point.pointIndex]));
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
