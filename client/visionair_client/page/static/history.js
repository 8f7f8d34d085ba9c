// The History tab: each view's estimates and readings over time, and its photos.

import { api } from "../web/api.js";
import { atLeastMarks, chart, colour } from "../web/charts.js";
import { capitalised, count, number } from "../web/format.js";
import { sightBadge, sightText } from "../web/sight.js";
import { badge, empty, fill, h, note, notice } from "../web/ui.js";
import { forget } from "./deleting.js";
import { dayText, localIso } from "./description.js";
import { CAMERA_FAULTS, openPhoto, picture, trust } from "./photo.js";
import { chosenScale } from "./scale.js";
import { action } from "./visit.js";

const AT_FIRST = 6;
const MORE = 48;
const DAY_MS = 86_400_000;
// By where a label came from: its name under a photo, and its name and mark in the chart.
const READINGS = {
  typed: ["sensor", "Your sensor reading", "x"],
  readings: ["reading", "Reading matched by time", "x"],
  bulletin: ["station", "Station, from the bulletin", "diamond"],
};

const timeOf = (photo) => new Date(photo.taken_at?.slice(0, 19) ?? `${photo.day}T12:00`);
const hasNumber = (photo) => photo.verdict?.lead === "number";
const rangeOf = ({ high, verdict: { low_text, high_text } }) => (high === null ? `at least ${low_text} µg/m³` : `${low_text} to ${high_text} µg/m³`);

/** The verdict's headline, short enough for a thumbnail. */
const briefly = (photo) => (photo.refused ? "no estimate" : {
  number: `${photo.verdict.pm25_text} µg/m³`,
  at_least: rangeOf(photo),
  unhealthy: `Unhealthy: ${rangeOf(photo)}`,
  comparison: `${number(photo.times_usual_haze, 1)}× usual haze`,
  range: rangeOf(photo),
}[photo.verdict.lead]);

export async function show(main, { signal }) {
  const setup = await api("setup", { signal });
  const query = { scale: chosenScale(setup) };
  const [views, camera] = await Promise.all([api("views", { signal, query }), api("camera", { signal })]);
  const reload = () => show(main, { signal });
  const cards = views.map((view) => viewCard(view, setup, reload, signal));
  const nothing = empty("No photos kept yet",
    h("p", `Keep ${setup.photos_for_a_view} or more photos of one view, and the device learns how it usually looks. Its estimates get sharper, and their history appears here.`),
    h("a.button.primary", { href: "#/estimate" }, "Estimate a photo"));
  fill(main, h("div.stack.narrow", h("h1", "History"), camera && cameraNotice(camera), cards.length ? cards : h("section.card", nothing)));
}

const cameraNotice = ({ state, reason }) =>
  state === "ok"
    ? notice("good", h("b", "Camera: working. "), "Its latest frames show no fault.")
    : notice("warn", h("b", `Camera: ${CAMERA_FAULTS[state].toLowerCase()}. `), reason);

function viewCard({ view, count: total, labelled_days, is_calibrated: calibrated, doubted, unsound_photos, sight, photos }, setup, reload, signal) {
  const name = view === null ? "Other photos" : `View ${view}`;
  const scale = setup.scales[chosenScale(setup)];
  const answered = photos.filter((photo) => !photo.refused);
  // An interval without an upper end is drawn to the top of the chart, and has no say in its height.
  const top = 1.08 * photos.reduce((most, photo) => Math.max(most, photo.high ?? 1.5 * photo.low, photo.doubt ? 0 : photo.label), 10);
  const bands = scale.bands
    .map((band, index) => ({ ...band, to: Math.min(top, scale.bands[index + 1]?.from_pm25 ?? top) }))
    .filter((band) => band.from_pm25 < top);
  const figure = answered.length > 0 && chart(240);
  if (figure) figure.draw(() => history(photos, name, bands));
  const unanchored = figure && answered.every((photo) => !photo.anchor);
  const comparison = answered.some((photo) => photo.verdict.lead === "comparison") && chart(200);
  if (comparison) comparison.draw(() => hazeHistory(answered, name));

  const gallery = h("ul.gallery");
  const more = h("button.small", { onclick: action(() => reveal(MORE)) }, "Show more");
  const loaded = photos.toReversed();
  async function reveal(amount) {
    if (gallery.children.length === loaded.length) {
      const query = { before: loaded.at(-1).id, scale: chosenScale(setup), ...(view !== null && { view }) };
      loaded.push(...(await api("photos", { query })).toReversed());
    }
    const next = loaded.slice(gallery.children.length).slice(0, amount);
    gallery.append(...next.map((photo) => h("li", thumbnail(photo, () => openPhoto(photo, reload, signal)))));
    more.hidden = !next.length || gallery.children.length >= total;
  }
  reveal(AT_FIRST);
  const deleteAll = async () => (await forget({ views: [view] }, view === null ? "all photos of no known view" : `all photos of view ${view}`)) && reload();
  const doubtNotice = ({ doubt, count: amount, sentence }) =>
    notice("warn", `${sentence} `,
      h("button.small", { onclick: action(() => trust({ views: [view], doubt }).then(reload)) }, amount === 1 ? "It is right: use it" : "They are right: use them"));

  return h("section.card",
    h("div.row", h("h2", name), sight && sightBadge(sight),
      view !== null && sight?.grade !== "blind" && badge(calibrated ? "good" : "plain", calibrated ? "Calibrated" : "Not calibrated")),
    note(`${count(total, "photo")}, with readings on ${count(labelled_days, "day")}. `,
      figure && total > photos.length && `The chart shows the latest ${photos.length}. `,
      view === null && `A view is learned once ${setup.photos_for_a_view} photos show it. `,
      figure && labelled_days > 0 && "Those photos are estimated without their own day’s readings. ",
      unsound_photos > 0 && `Because of a camera fault, ${count(unsound_photos, "photo")} can neither calibrate nor train. `,
      unanchored && "Nothing anchors their level yet: keep one with the place’s usual PM2.5, or add readings."),
    sight && sightText(sight),
    doubted.map(doubtNotice),
    comparison,
    figure,
    figure && h("ul.bands", h("li", `${scale.title}:`), bands.map((band) =>
      h("li", h("i", { style: { background: band.colour } }), `${band.category} from ${band.from_pm25}`))),
    gallery,
    h("div.row.end", more, h("button.small.danger", { onclick: action(deleteAll) }, "Delete these photos")));
}

// Plotly has no time zones: it is given clock times.
const clock = (date) => localIso(date).slice(0, 19);
const times = (some) => some.map((photo) => clock(timeOf(photo)));
const dots = (photos) => ({ color: colour("series-0"), size: photos.length > 100 ? 4 : 8 });

function timeAxis(photos) {
  const [first, last] = [photos[0], photos.at(-1)].map((photo) => +timeOf(photo));
  const margin = Math.max(0.03 * (last - first), DAY_MS / 2);
  return { type: "date", range: [first - margin, last + margin].map((ms) => clock(new Date(ms))), nticks: innerWidth < 640 ? 3 : 5, tickangle: 0 };
}

function hazeHistory(photos, name) {
  const ticks = [0.125, 0.25, 0.5, 1, 2, 4, 8, 16];
  const haze = photos.map((photo) => photo.times_usual_haze);
  const reach = Math.log10(1.2 * haze.reduce((most, value) => (value ? Math.max(most, value, 1 / value) : most), 2));
  return {
    traces: [{ name: "Haze", showlegend: false, mode: "markers", x: times(photos), y: haze, marker: dots(photos), hovertemplate: "%{y:.1f}× usual haze<extra></extra>" }],
    layout: {
      xaxis: timeAxis(photos),
      yaxis: {
        title: "Haze, against usual", type: "log", range: [-reach, reach],
        tickvals: ticks, ticktext: ticks.map((tick) => (tick === 1 ? "usual" : tick < 1 ? `1/${1 / tick}` : `${tick}×`)),
      },
    },
    summary: `${name}: haze of ${count(photos.length, "photo")} against the view’s usual; the latest is ${briefly(photos.at(-1))}`,
  };
}

function history(photos, name, bands) {
  const labelled = photos.filter((photo) => photo.label !== null);
  const numbered = photos.filter(hasNumber);
  const answered = photos.filter((photo) => !photo.refused);
  const saturated = answered.filter((photo) => photo.high === null);
  const atLeast = atLeastMarks(times(saturated), saturated.map((photo) => photo.low), dots(photos).size + 4);
  // One upright line for each photo: a null lifts the pen.
  const intervals = {
    name: "90% interval", mode: "lines",
    x: times(answered).flatMap((time) => [time, time, time]), y: answered.flatMap((photo) => [photo.low, photo.high ?? bands.at(-1).to, null]),
    line: { color: `${colour("series-0")}70`, width: photos.length > 100 ? 2 : 4 },
    text: answered.flatMap((photo) => [rangeOf(photo), rangeOf(photo), ""]), hovertemplate: "%{text}<extra></extra>",
  };
  const estimates = {
    name: "Estimate", mode: "markers", x: times(numbered), y: numbered.map((photo) => photo.pm25), marker: dots(photos),
    text: numbered.map((photo) => `${photo.verdict.pm25_text} (${rangeOf(photo)})`), hovertemplate: "Estimate %{text}<extra></extra>",
  };
  const marks = (name, some, symbol, ink) => ({
    name, mode: "markers", x: times(some), text: some.map((photo) => photo.label),
    // A reading that is left out may lie far above the chart, and is then drawn at its top.
    y: some.map((photo) => Math.min(photo.label, 0.97 * bands.at(-1).to)),
    marker: { color: colour(ink), symbol, size: 7 }, hovertemplate: `${name}: %{text}<extra></extra>`,
  });
  const readings = Object.entries(READINGS).map(([origin, [, name, symbol]]) =>
    marks(name, labelled.filter((photo) => !photo.doubt && photo.label_origin === origin), symbol, "text"));
  const leftOut = marks("Left out", labelled.filter((photo) => photo.doubt), "x", "series-1");
  return {
    traces: [intervals, estimates, atLeast, ...readings, leftOut].filter((trace) => trace.x.length),
    layout: {
      xaxis: timeAxis(photos),
      yaxis: { title: "PM2.5, µg/m³", range: [0, bands.at(-1).to], showgrid: false },
      shapes: bands.flatMap((band) => {
        const box = { type: "rect", layer: "below", xref: "paper", y0: band.from_pm25, y1: band.to, line: { width: 0 } };
        return [
          { ...box, x0: 0, x1: 1, fillcolor: `${band.colour}10` },
          { ...box, xsizemode: "pixel", xanchor: 1, x0: 0, x1: 6, fillcolor: band.colour },
        ];
      }),
    },
    summary: `${name}: PM2.5 of ${count(answered.length, "photo")}; the latest is ${(hasNumber(answered.at(-1)) ? briefly : rangeOf)(answered.at(-1))}`,
  };
}

function thumbnail(photo, open) {
  const flaws = [photo.doubt && "Reading left out", CAMERA_FAULTS[photo.health]].filter(Boolean);
  return h("button", { onclick: action(open) },
    picture(photo, photo.name),
    h("span", h("b", capitalised(briefly(photo))), photo.label !== null && ` · ${READINGS[photo.label_origin][0]} ${+photo.label.toFixed(1)}`),
    h("small", dayText(photo.day)),
    flaws.map((flaw) => h("small.flaw", flaw)));
}
