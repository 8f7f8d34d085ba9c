// The air now, what to do about it, the summaries, and the camera.

import { capitalised, number } from "../web/format.js";
import { sightBadge, sightText } from "../web/sight.js";
import { badge, card, facts, h, note, notice, tile } from "../web/ui.js";

const HEALTH = {
  ok: ["good", "Working"],
  frozen: ["bad", "Its picture is frozen"],
  moved: ["warn", "It has been moved"],
  dirty: ["warn", "Dirt, mist or snow dims its view"],
  replaced: ["warn", "It shows another view"],
  down: ["bad", "It sends no new pictures"],
};
const ARROWS = { rising: "↗", steady: "→", falling: "↘" };

/** As the clocks beside the camera showed it, wherever the reader is. */
const clock = (time) =>
  new Date(`${time.slice(0, 16)}Z`).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short", timeZone: "UTC" });

function age(seconds) {
  const [unit, length] = [["day", 86_400], ["hour", 3600]].find(([, length]) => seconds >= 1.5 * length) ?? ["minute", 60];
  return seconds < 60 ? "just now" : new Intl.RelativeTimeFormat("en").format(-Math.round(seconds / length), unit);
}

const range = ({ text, at_least }) => (at_least ? `at least ${text.low}` : `${text.low} to ${text.high}`);
const amount = (air) => (air.conclusive ? `${air.text.pm25} µg/m³ (${range(air)})` : `${range(air)} µg/m³`);
const bandOf = (bands, pm25) => bands.findLast((band) => band.from_pm25 <= pm25);

export function airCard(now, { title, bands }) {
  const more = [now.details.map((text) => h("p", text)), now.warnings?.map((text) => notice("warn", text))];
  if (now.status !== "live") {
    return h("section.card.air",
      h("div.headline", h("h2", now.headline)),
      now.last && h("p.last", "Last seen ", h("b", age(now.last.age_s)), ": PM2.5 ", h("b", amount(now.last)), "."),
      more, now.last && note(`That was on ${clock(now.last.time)}. The air may have changed since.`));
  }
  const seen = note(`Seen ${age(now.last.age_s)}, on ${clock(now.time)}.`);
  // A number or a bold colour must not claim more than the interval does.
  if (!now.conclusive) {
    return h("section.card.air", h(now.at_least ? "div.headline.saturated" : "div.headline", h("h2", now.headline)), scaleBar(bands, now), more, seen);
  }
  const { colour } = bandOf(bands, now.pm25);
  return h("section.card.air",
    h("div.headline.coloured", { style: { "--band": colour } }, h("h2", now.category), h("p", `${title}: index ${now.aqi}`)),
    h("p.reading", h("strong", now.text.pm25), h("span", h("b", "µg/m³ PM2.5"), h("br"), `Likely ${range(now)}`)),
    scaleBar(bands, now), more, seen);
}

/** Each band is equally wide, and the last ends at twice its start. */
function scaleBar(bands, { pm25, low, high, at_least, conclusive }) {
  const percent = (value) => {
    const at = bands.indexOf(bandOf(bands, value));
    const [from, to] = [bands[at].from_pm25, bands[at + 1]?.from_pm25 ?? 2 * bands[at].from_pm25];
    return (100 * (at + Math.min((value - from) / (to - from), 1))) / bands.length;
  };
  return h("div.scale", { "aria-hidden": "true" },
    h(at_least ? "i.interval.open" : "i.interval", { style: { left: `${percent(low)}%`, right: `${at_least ? 0 : 100 - percent(high)}%` } }),
    conclusive && h("i.value", { style: { left: `${percent(pm25)}%` } }),
    bands.map((band) => h("span", { title: band.category, style: { "--band": band.colour } }, number(Math.floor(band.from_pm25)))));
}

export const alertNotice = ({ alert_above }) => alert_above && notice("warn", `An alert stands for PM2.5 above ${alert_above} µg/m³.`);

export function guidanceCard(now, { bands, averaging }) {
  if (now.status !== "live") {
    return card("What to do", h("p", "The air is not seen just now, so there is no guidance. That does not mean clean air."));
  }
  const advice = (band) => h("dl.advice",
    h("dt", "Most people"), h("dd", band.most_people),
    h("dt", "Children, older people, heart or lung disease"), h("dd", band.at_risk));
  const supposing = (words, band) => h("div.supposing", h("h3", `${words} ${band.category}`), advice(band));
  const likely = bands.find((band) => band.category === now.likely_category);
  const highest = bandOf(bands, now.high ?? Infinity);
  return card("What to do",
    now.conclusive && now.category === likely.category ? advice(likely) : supposing("Most likely it is", likely),
    highest.from_pm25 > likely.from_pm25 && supposing("If it is really", highest),
    note(`The scale is defined on a ${averaging}, and this is the air of the moment.`));
}

export function summaryTiles({ trend, nowcast, today, reading, status }) {
  if (status === "stale") return [];
  const mean = (label, air, detail, lacking) =>
    !air ? tile(label, "–", lacking)
    : air.conclusive ? tile(label, [air.text.pm25, h("small", " µg/m³")], `${range(air)}; ${detail(air)}`)
    : tile(label, [capitalised(range(air)), h("small", " µg/m³")], air.at_least ? "Haze hid the scenery" : "90% interval");
  return [
    tile("Trend", trend ? `${ARROWS[trend]} ${capitalised(trend)}` : "–", trend ? "Over about two hours" : "Needs two hours in view"),
    mean("NowCast", nowcast, (air) => air.category, "Needs two of the last three hours"),
    mean("Today", today, (air) => air.category, "Needs three hours in view"),
    reading && tile(capitalised(reading.kind), [number(reading.pm25), h("small", " µg/m³")], `Measured until ${reading.time.slice(11, 16)}`),
  ];
}

export function cameraCard(now, { has_picture, place }) {
  const [tone, words] = HEALTH[now.health] ?? ["plain", "Unknown"];
  return card("The camera",
    has_picture && now.last && h("img.view", { src: `picture.jpg?${Date.parse(now.last.time)}`, alt: "The view when the camera last saw the air" }),
    facts([
      ["Health", badge(tone, words)],
      ["View", now.sight ? sightBadge(now.sight) : "Not judged yet"],
      ["Last saw the air", now.last ? clock(now.last.time) : "Not yet"],
      place && ["Place", `${place.lat}, ${place.lon}`],
    ]),
    // While a blind view's frames come, the air's card says the same.
    now.sight && !(now.sight.grade === "blind" && now.status === "blind") && sightText(now.sight));
}
