// The charts of the last day, week and year: the camera's estimates beside the readings.

import { atLeastMarks, chart, colour, stroke } from "../web/charts.js";
import { number } from "../web/format.js";
import { card, h, note } from "../web/ui.js";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const SPANS = [
  { title: "Last 24 hours", rows: "hours", stepMs: HOUR_MS, spanMs: DAY_MS, tick: "%H:%M", hover: "%-d %b, %H:%M" },
  { title: "Last week", rows: "hours", stepMs: HOUR_MS, spanMs: 7 * DAY_MS, tick: "%a %-d", hover: "%-d %b, %H:%M" },
  { title: "Last year, by the day", rows: "days", stepMs: DAY_MS, spanMs: 365 * DAY_MS, tick: "%-d %b", hover: "%-d %b %Y" },
];
const NO_ROWS = { hours: "Nothing has been seen in this time.", days: "A day appears here once three of its hours have been seen." };
const SHORTEST_YEAR_MS = 14 * DAY_MS;

// The camera's own clock, without its offset, which Plotly draws as it is.
const clockMs = (time) => Date.parse(`${time.slice(0, 19)}${time.length > 10 ? "Z" : ""}`);
const text = (ms) => new Date(ms).toISOString().slice(0, 19);

export function historyCharts() {
  const figures = SPANS.map(() => chart(230));
  const notes = SPANS.map(() => note());
  const [day, week, year] = SPANS.map(({ title }, at) => card(title, figures[at], notes[at]));
  const region = h("div.stack", h("div.columns", day, week), year);
  region.draw = (page) => SPANS.forEach((span, at) => {
    const end = clockMs(page.now.updated_at);
    const rows = page[span.rows]
      .map((values) => Object.fromEntries(page.columns.map((name, column) => [name, values[column]])))
      // Where haze hid the scenery, the middle estimate may be far too low.
      .map((row) => ({ ...row, ms: clockMs(row.time), pm25: row.at_least ? null : row.pm25 }))
      .filter((row) => row.ms + span.stepMs > end - span.spanMs);
    const first = span.rows === "days" ? Math.min(rows[0]?.ms ?? end, end - SHORTEST_YEAR_MS) : end - span.spanMs;
    figures[at].hidden = !rows.length;
    notes[at].textContent = rows.length ? "" : NO_ROWS[span.rows];
    if (rows.length) figures[at].draw(() => described(rows, span, [first, end + span.stepMs]));
  });
  return region;
}

/** Rows that follow one another without a gap. */
function runs(rows, stepMs) {
  const found = [];
  for (const row of rows) {
    if (row.ms - found.at(-1)?.at(-1).ms <= stepMs) found.at(-1).push(row);
    else found.push([row]);
  }
  return found;
}

function described(rows, { title, stepMs, spanMs, tick, hover }, range) {
  const having = (name) => rows.filter((row) => row[name] != null);
  const points = (name, shape) => {
    const all = runs(having(name), stepMs).flatMap((run) => [...shape(run), [null, null]]);
    return { x: all.map(([ms]) => ms && text(ms)), y: all.map(([, value]) => value), customdata: all.map(([, , row]) => row && [row.low, row.high]) };
  };
  const saturated = rows.filter((row) => row.at_least);
  // An interval without an upper end is drawn to the top of the chart, and has no say in its height.
  const top = 1.08 * Math.max(1, ...rows.flatMap((row) => [row.high ?? 1.5 * row.low, row.reading_pm25]));
  const edge = (run, name) => run.flatMap((row) => [[row.ms, row[name] ?? top], [row.ms + stepMs, row[name] ?? top]]);
  const line = (name) => points(name, (run) => run.map((row) => [row.ms + stepMs / 2, row[name], row]));
  const size = spanMs === DAY_MS ? 6 : 2.5;
  const shade = `${colour("series-0")}38`;
  const traces = [
    having("low").length && {
      ...points("low", (run) => [...edge(run, "high"), ...edge(run, "low").reverse()]),
      name: "90% interval", mode: "lines", fill: "toself", fillcolor: shade, line: { color: shade, width: 0 }, hoverinfo: "skip",
    },
    having("reading_pm25").length && {
      ...line("reading_pm25"), name: "Station or sensor", mode: "lines+markers", line: { ...stroke(1, 1.5), dash: "dot" },
      marker: { size: size / 2, color: colour("series-1") }, hovertemplate: "%{y:.0f}",
    },
    having("pm25").length && {
      ...line("pm25"), name: "Camera", mode: "lines+markers", line: stroke(0), marker: { size, color: colour("series-0") },
      hovertemplate: "%{y:.0f} (%{customdata[0]:.0f} to %{customdata[1]:.0f})",
    },
    saturated.length && atLeastMarks(saturated.map((row) => text(row.ms + stepMs / 2)), saturated.map((row) => row.low), size + 5),
  ].filter(Boolean);
  const values = having("pm25").map((row) => row.pm25);
  const summary = values.length
    ? `${title}: the camera’s estimates ran from ${number(Math.min(...values))} to ${number(Math.max(...values))} µg/m³.`
    : `${title}: the camera gave no single numbers.`;
  const beyond = saturated.length ? ` Haze hid the scenery at times, at worst with at least ${number(Math.max(...saturated.map((row) => row.low)))} µg/m³.` : "";
  const xaxis = { type: "date", range: range.map(text), tickformat: tick, hoverformat: hover, tickangle: 0, nticks: 7 };
  return { traces, summary: summary + beyond, layout: { xaxis, yaxis: { title: "PM2.5, µg/m³", range: [0, top] } } };
}
