// What the dashboard's charts show. Each function describes one, for chart().draw.

import { colour, stroke } from "/static/web/charts.js";
import { capitalised, count, number } from "/static/web/format.js";

const ERROR_AXIS = { title: "RMSE, µg/m³", rangemode: "tozero" };
const known = (values) => values.filter((value) => value !== null);

const roundAxis = (last) => ({ title: "Round", tickformat: ",d", dtick: last < 8 ? 1 : undefined, range: [0, last * 1.015 + 0.5] });

const byRound = (curve, values, name, line, format = ".1f") => ({
  name, line, x: curve.round, y: values, yhoverformat: format, connectgaps: true,
  mode: known(values).length < 30 ? "lines+markers" : "lines",
  marker: { color: line.color, size: 5 },
});

export function learning({ curve, summary, baselines, rollbacks = [] }) {
  const last = summary.rounds ?? summary.round;
  const traces = [byRound(curve, curve.series.test_rmse, "Shared model", stroke(0, 2.5))];
  if (summary.final) {
    traces.push({
      name: `Final score ${number(summary.final.rmse, 1)}`, x: [last], y: [summary.final.rmse], mode: "markers", cliponaxis: false,
      marker: { color: colour("series-0"), symbol: "diamond", size: 12, line: { color: colour("card"), width: 1.5 } }, hoverinfo: "skip",
    });
  }
  Object.entries(baselines).forEach(([method, { rmse }], index) =>
    traces.push({
      name: `${capitalised(method)} ${number(rmse, 1)}`, x: [0, last], y: [rmse, rmse],
      mode: "lines", line: stroke(index + 1, 1.5), hoverinfo: "skip",
    }));
  // Marks on the axis, since labels would overprint when rollbacks come close together.
  const targets = Map.groupBy(rollbacks, ({ after_round }) => after_round);
  if (targets.size) {
    traces.push({
      name: "Rollback", x: [...targets.keys()], y: Array(targets.size).fill(0), mode: "markers", cliponaxis: false,
      marker: { color: colour("warn"), symbol: "x", size: 10 }, hovertemplate: "%{text}<extra></extra>",
      text: [...targets.values()].map((some) => `Rolled back to round ${some.map(({ to_round }) => to_round).join(", then ")}`),
    });
  }
  const values = known(curve.series.test_rmse);
  return {
    traces,
    layout: {
      xaxis: roundAxis(last), yaxis: ERROR_AXIS,
      shapes: summary.settings.change_after ? [changeLine(summary.settings.change_after)] : [],
    },
    summary: `Held-out error over ${count(summary.round, "round")}, from ${number(values[0], 1)} to ${number(values.at(-1), 1)} µg/m³`,
  };
}

/** The line that marks a scenario's change. */
const changeLine = (after) => ({
  type: "line", yref: "paper", x0: after + 0.5, x1: after + 0.5, y0: 0, y1: 1, line: { color: colour("muted"), width: 1 },
  label: { text: "the change", textposition: "end", xanchor: "left", yanchor: "top", textangle: 0, font: { size: 11 } },
});

export function overlaid(variants, nameOf) {
  const changes = new Set(variants.map(({ runs }) => runs[0].settings.change_after).filter(Boolean));
  // The first rounds' errors are far above the differences that matter, and may run off the top.
  const settled = variants.flatMap(({ rmse }) => known(rmse.slice(Math.floor(rmse.length / 40))));
  const [low, high] = [settled.reduce((a, b) => Math.min(a, b), Infinity), settled.reduce((a, b) => Math.max(a, b), 0)];
  const margin = 0.06 * (high - low) + 0.05;
  return {
    traces: variants.map((variant, index) => byRound(variant, variant.rmse, nameOf(variant), stroke(index), ".2f")),
    layout: {
      xaxis: roundAxis(Math.max(1, ...variants.map(({ round }) => round.at(-1) ?? 0))),
      yaxis: { ...ERROR_AXIS, rangemode: "normal", range: settled.length ? [low - margin, high + margin] : undefined },
      shapes: [...changes].map(changeLine),
    },
    summary: `Held-out error by round, in ${count(variants.length, "line")}; their scores follow in a table`,
  };
}

/** `low` and `high` are the intervals, if there are any. A `high` of null is no bound. */
export function againstTruth({ pm25, estimate, low, high }) {
  const points = pm25.map((truth, at) => ({ truth, estimate: estimate[at], range: low && [low[at], high[at]] }));
  const covered = ({ truth, range }) => !range || (range[0] <= truth && truth <= (range[1] ?? Infinity));
  const spelled = ([least, most]) => (most === null ? `at least ${least}` : `${least} to ${most}`);
  // Logarithmic axes cannot show 0.
  const shown = (value) => Math.max(value, 1);
  const all = [...pm25, ...estimate].map(shown).sort((a, b) => a - b);
  const ends = [all[0] / 1.2, all.at(-1) * 1.2];
  const axis = (title) => ({ title, type: "log", range: ends.map(Math.log10), tickvals: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000], showgrid: true });
  const dots = (name, some, marker) => ({
    name, marker, mode: "markers",
    x: some.map((point) => shown(point.truth)), y: some.map((point) => shown(point.estimate)),
    text: some.map(({ truth, estimate, range }) => `Label ${truth}<br>Estimate ${estimate}${range ? ` (${spelled(range)})` : ""}`),
    hoverinfo: "text",
  });
  return {
    traces: [
      { x: ends, y: ends, mode: "lines", line: { color: colour("muted"), width: 1 }, hoverinfo: "skip" },
      dots(low ? "Label within the interval" : "Photos", points.filter(covered), { color: colour("series-0"), size: 5, opacity: 0.55 }),
      ...(low ? [dots("Outside it", points.filter((point) => !covered(point)), { color: colour("series-1"), size: 7, symbol: "x" })] : []),
    ],
    layout: { xaxis: axis("Label, µg/m³"), yaxis: axis("Estimate, µg/m³"), hovermode: "closest" },
    summary: `Estimate against label for ${count(points.length, "photo")}${low ? `; ${points.filter(covered).length} labels lie within their interval` : ""}`,
  };
}

export function replies({ curve, recent, summary }) {
  // Bars stay readable up to about sixty, so longer runs are averaged further.
  const size = Math.ceil(curve.round.length / 60);
  const groups = (values) => Array.from({ length: Math.ceil(values.length / size) }, (_, at) => values.slice(at * size, (at + 1) * size));
  const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
  const width = size * curve.rounds_per_point;
  const bars = (name, tone, shape) => ({
    type: "bar", name: capitalised(name), width: 0.85 * width,
    x: groups(curve.round).map((_, at) => at * width + (width + 1) / 2), y: groups(curve.series[name]).map(mean),
    marker: { color: colour(tone), pattern: { shape, fillmode: "overlay", fgcolor: colour("card"), size: 5 } },
    yhoverformat: ".2~f", xhoverformat: ",d",
  });
  return {
    traces: [bars("answered", "series-0", ""), bars("dropped", "series-5", "/"), bars("rejected", "bad", "x")],
    layout: { barmode: "stack", xaxis: roundAxis(summary.round), yaxis: { title: "Devices" } },
    summary: `Devices by round; ${recent.answered} of ${recent.asked} answered lately`,
  };
}

export const steps = ({ curve, latest, summary }) => ({
  traces: [byRound(curve, curve.series.step_norm, "L2 norm of the step", stroke(0), ".3f")],
  layout: { xaxis: roundAxis(summary.round), yaxis: { rangemode: "tozero" } },
  summary: `Size of the aggregate update, by round; now ${number(latest.step_norm, 3)}`,
});
