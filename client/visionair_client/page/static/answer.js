// The cards that show an answer: what the photo tells, what to do about it, and why.

import { capitalised, number, relative } from "../web/format.js";
import { sightBadge, sightText } from "../web/sight.js";
import { card, fill, h, note, notice } from "../web/ui.js";
import { chosenScale, inkOn, scaleBar, scalePicker } from "./scale.js";

const STALE_MS = 3 * 3600 * 1000;
// The model's inputs, in groups that mean something to a person. The first match counts.
const CAUSES = [
  [/^view_calibration/, "This view’s readings"],
  [/^typical_pm25/, "The place’s usual level"],
  [/^usual_/, "This view’s usual look"],
  [/air_depth|blank_noise/, "How far the view reaches"],
  [/_veil$/, "Haze in the photo"],
  [/^(far|distant|middle|near|upper|horizon|ground)_/, "Haze, against its usual look"],
  [/sky_|_sky|^cloud|^glare/, "The sky"],
  [/^(sun|solar)_/, "Time of day"],
  [/past_/, "A recent station reading"],
  [/temperature|humidity|wind|pressure|precip/, "Weather"],
  [/./, "Haze in the photo"],
];

export const causeOf = (input) => CAUSES.find(([pattern]) => pattern.test(input))[1];

const sentence = (text) => capitalised(text.replace(/\.?$/, "."));

export const refusalCard = ({ refused: { reason, remedy, why }, sight }) =>
  h("section.card.refusal",
    h("div.row", h("h2", "No estimate from this photo"), sight && sightBadge(sight)),
    notice("warn", sentence(reason)),
    why && h("p", why),
    h("h3", "What to do"),
    h("p", sentence(remedy)));

export function verdictCard({ measurement, warnings, sight, conditions, clock }, setup, assumption, form) {
  const { low, high, anchor } = measurement;
  const headline = h("div.headline");
  const body = h("div.stack");
  const period = note();
  // A clock without a zone is read in this browser's.
  const taken = conditions.taken_at ?? clock;
  const old = taken && Date.now() - new Date(taken) > STALE_MS;

  function draw() {
    const name = chosenScale(setup);
    const { title, averaging, bands } = setup.scales[name];
    const verdict = measurement.verdicts[name];
    const [band, lowest, highest] = [verdict.band, verdict.low_band, verdict.high_band].map((at) => bands[at]);
    const details = verdict.details.map((text) => h("p", text));
    const cautions = [
      old && notice("plain", `This photo was taken ${relative(taken)}. The air may have changed since.`),
      assumption,
      warnings.map((text) => notice("warn", sentence(text))),
      measurement.has_doubted_labels && h("p", h("a", { href: "#/history" }, "Review those readings")),
      sight && sightText(sight),
    ];
    const supposing = (words, end) => h("div.supposing", h("h3", `${words} ${end.category}`), guidance(end));
    headline.dataset.lead = verdict.lead;
    // A number or a bold colour must not claim more than the interval does.
    if (verdict.lead === "number") {
      Object.assign(headline.style, { background: band.colour, color: inkOn(band.colour) });
      fill(headline, h("h2", band.category), h("p", `${title}: index ${verdict.index}`));
      fill(body,
        h("p.reading", h("strong", verdict.pm25_text), h("span", "µg/m³", h("br"), "PM2.5")),
        h("p", h("b", `Likely between ${verdict.low_text} and ${verdict.high_text}`), " (90% interval)",
          lowest !== highest && `, so anywhere from ${lowest.category} to ${highest.category}`, "."),
        scaleBar(bands, measurement), details, cautions, guidance(band),
        highest !== band && supposing("If it is really", highest));
    } else {
      Object.assign(headline.style, { background: "", color: "" });
      fill(headline, h("h2", verdict.headline));
      fill(body,
        details, scaleBar(bands, { low, high }), !anchor && howToAnchor(form), cautions,
        [...new Set([highest, lowest])].map((end) => supposing("If it is", end)));
    }
    period.textContent = `This scale is defined on a ${averaging}; a photo shows one moment. It is an estimate, not a regulatory measurement.`;
  }

  draw();
  return h("section.card.verdict", headline, body, h("div.foot", period, h("label.field", h("span", "AQI scale"), scalePicker(setup, draw))));
}

const howToAnchor = (form) =>
  notice("plain",
    "A photo alone cannot tell far scenery from dirty air. To anchor the level, give this place’s usual PM2.5, or keep photos with a sensor’s readings. ",
    h("button.small", { onclick: form.askForTypical }, "Give the usual level"));

const guidance = (band) =>
  h("dl.guidance",
    h("div", h("dt", "Most people"), h("dd", band.most_people)),
    h("div", h("dt", "Children, older people, heart or lung disease"), h("dd", band.at_risk)));

export function whyCard({ measurement: { baseline, contributions, explanation, pm25, verdicts } }, setup) {
  // The parts add up to the estimate, so where that is withheld only their bars show.
  const hasNumber = verdicts[chosenScale(setup)].lead === "number";
  const sums = new Map();
  for (const [input, value] of Object.entries(contributions)) {
    const cause = causeOf(input);
    sums.set(cause, (sums.get(cause) ?? 0) + value);
  }
  const ranked = [...sums].filter(([, value]) => Math.abs(value) >= 0.05).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const longest = Math.max(1, ...ranked.map(([, value]) => Math.abs(value)));
  const line = (label, value, bar) => h("li", h("span", label), h("span.track", bar), h("span.number", value));
  const push = ([cause, value]) =>
    line(cause, hasNumber ? `${value > 0 ? "+" : "−"}${number(Math.abs(value), 1)}` : value > 0 ? "up" : "down",
      h(value > 0 ? "i.up" : "i.down", { style: { width: `${(50 * Math.abs(value)) / longest}%` } }));
  return card("What moved the estimate",
    hasNumber
      ? h("ul.causes.summed", line("A typical photo", number(baseline, 1)), ranked.map(push), line("Estimate, µg/m³", number(pm25, 1)))
      : h("ul.causes", ranked.map(push)),
    h("img.explanation", {
      src: explanation,
      alt: "The photo with the sky and skyline that were found, and a map of how far the ground has faded into the sky",
    }));
}
