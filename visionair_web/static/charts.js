// Plotly charts in the shared look. The library is loaded when the first chart is made.

import { h, update } from "./ui.js";

const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];
const SWATCH_DASHES = { solid: "", dash: "6 4", dot: "2 3", dashdot: "7 3 2 3", longdash: "12 4", longdashdot: "12 3 2 3" };
const SERIES = 6;
const redraws = new Map();
let library;
let drawing = Promise.resolve();

export function loadPlotly() {
  library ??= new Promise((onload, fail) => {
    const onerror = () => {
      library = null;
      fail(new Error("The chart library did not load."));
    };
    document.head.append(h("script", { src: new URL("../plotly/plotly.min.js", import.meta.url), onload, onerror }));
  });
  return library;
}

/** A colour of the current theme, by its name in look.css. */
export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** The line of the nth series. Dashes tell series apart where colours do not. */
export const stroke = (index, width = 2) => ({
  color: colour(`series-${index % SERIES}`),
  dash: DASHES[index % DASHES.length],
  width,
});

/** Marks the lower ends of intervals that have no upper one. */
export const atLeastMarks = (x, y, size) => ({
  name: "At least", mode: "markers", x, y,
  marker: { color: colour("series-0"), symbol: "triangle-up", size }, hovertemplate: "At least %{y:.0f}<extra></extra>",
});

/** Plotly reads tags in its text, so users' text goes through this. */
export const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/**
 * A figure with a method draw(describe). describe() returns {traces, layout, summary}, and is called
 * again when the theme changes. The summary is what a screen reader says in place of the picture.
 * Named traces are listed in a legend, unless they have showlegend: false. `events` are handlers by
 * Plotly's names.
 */
export function chart(heightPx = 280, events = {}) {
  const plot = h("div.plot", { role: "img", "aria-label": "Chart", style: { height: `${heightPx}px` } });
  const legend = h("ul.legend");
  const figure = h("figure", plot, legend);
  const resized = new ResizeObserver(() => plot.data && plot.offsetWidth && Plotly.Plots.resize(plot));
  resized.observe(plot);

  let waiting;
  figure.draw = async (describe) => {
    try {
      await loadPlotly();
    } catch (error) {
      return update(legend, h("li", error.message));
    }
    // One chart to a task, so that the first is on screen while the rest are drawn.
    if (!waiting) drawing = drawing.then(painted).then(paint).catch(reportError);
    waiting = describe;
  };

  async function paint() {
    const describe = waiting;
    waiting = null;
    if (!figure.isConnected) return;
    const { traces, layout, summary } = describe();
    redraws.set(plot, () => figure.draw(describe));
    plot.ariaLabel = summary;
    const listed = traces.filter((trace) => trace.name && trace.showlegend !== false);
    update(legend, listed.map((trace) => h("li", swatch(trace), trace.name)));
    const escaped = traces.map((trace) => ({ ...trace, name: literal(trace.name ?? "") }));
    const isNew = !plot.data;
    await Plotly.react(plot, escaped, themed(layout), { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false });
    if (isNew) for (const pair of Object.entries(events)) plot.on(...pair);
    dropRemoved();
  }
  return figure;
}

const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));

function dropRemoved() {
  for (const plot of redraws.keys()) {
    if (plot.isConnected) continue;
    Plotly.purge(plot);
    redraws.delete(plot);
  }
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () =>
  redraws.forEach((redraw) => redraw()));

function themed({ xaxis, yaxis, ...layout } = {}) {
  const axis = ({ title, ...rest } = {}) => ({
    // Fixed, so that a finger on a chart scrolls the page.
    fixedrange: true,
    automargin: true,
    zeroline: false,
    gridcolor: colour("grid"),
    linecolor: colour("line"),
    spikecolor: colour("muted"),
    spikethickness: -1,
    title: { text: title, standoff: 8 },
    ...rest,
  });
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 44, r: 12, t: 10, b: 36 },
    showlegend: false,
    dragmode: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("text") }, namelength: 40 },
    xaxis: axis({ showgrid: false, showline: true, ...xaxis }),
    yaxis: axis(yaxis),
    ...layout,
  };
}

/** A small drawing of how a trace looks. */
function swatch({ type, mode = "", line, marker }) {
  const svg = (tag, attributes) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const pair of Object.entries(attributes)) element.setAttribute(...pair);
    return element;
  };
  const box = svg("svg", { viewBox: "0 0 26 12", class: "swatch", "aria-hidden": true });
  if (mode.includes("lines")) {
    const dashes = SWATCH_DASHES[line.dash ?? "solid"];
    box.append(svg("path", { d: "M0 6h26", stroke: line.color, "stroke-width": 2.5, "stroke-dasharray": dashes }));
    return box;
  }
  const shapes = { diamond: "M13 0l6 6-6 6-6-6z", "triangle-up": "M13 1l6 10H7z", x: "M8 1l10 10M18 1L8 11", circle: "M9 6a4 4 0 108 0 4 4 0 10-8 0" };
  const d = type === "bar" ? "M5 0h16v12H5z" : shapes[marker.symbol ?? "circle"];
  box.append(svg("path", { d, fill: marker.color, stroke: marker.color, "stroke-width": marker.symbol === "x" ? 2.5 : 0 }));
  const hatching = { "/": "M5 12L17 0M11 12l10-10M5 6l6-6", x: "M7 0l12 12M19 0L7 12" }[marker.pattern?.shape];
  if (hatching) box.append(svg("path", { d: hatching, stroke: colour("card"), "stroke-width": 1.5 }));
  return box;
}
