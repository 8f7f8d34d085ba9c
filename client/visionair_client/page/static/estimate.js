// The Estimate tab: take or drop a photo, read the answer, and keep the photo if you like.

import { api } from "/static/web/api.js";
import { bytes } from "/static/web/format.js";
import { card, failure, fill, h, loading, note, notice } from "/static/web/ui.js";
import { refusalCard, verdictCard, whyCard } from "./answer.js";
import { dayText, labelText, localIso, takenText } from "./description.js";
import { detailsCard, detailsForm, placeAssumption } from "./details.js";
import { readingField, spelled } from "./fields.js";
import { action, dropAnswer, latest } from "./visit.js";

const JUST_TAKEN_MS = 120_000;

// Or a photo dropped on another tab would replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());

export async function show(main, { signal }) {
  const setup = await api("setup", { signal });
  const result = h("div.stack", { tabindex: -1, "aria-label": "Result", role: "region" });
  const picker = pickerCard(setup, start);

  async function ask(file, given, keeping) {
    latest.pending?.abort();
    const mine = (latest.pending = new AbortController());
    if (file.size > setup.max_upload_bytes) {
      const reason = `The file is ${bytes(file.size)}, and the limit is ${bytes(setup.max_upload_bytes)}`;
      return draw({ answer: { refused: { reason, remedy: "Export a smaller copy" } } });
    }
    const answer = await api("estimate", { method: "POST", body: asBytes(file), query: queryOf(given), signal: mine.signal });
    // A look-up that failed is not tried again unasked.
    given.fetch_weather &&= Object.values(answer.weather_origins).includes("fetched");
    given.fetch_typical_pm25 &&= answer.origins.typical === "fetched";
    const shown = { file, given, answer, keeping };
    draw(shown);
    return shown;
  }

  async function start(file, fromCamera) {
    if (!file) return;
    // Cameras opened from a page often leave the time out of the file.
    const justTaken = fromCamera && Date.now() - file.lastModified < JUST_TAKEN_MS;
    dropAnswer();
    picker.classList.add("compact");
    fill(result, h("section.card", loading("Measuring the haze…")));
    try {
      await ask(file, { name: file.name, edits: {}, shutter_at: justTaken ? localIso(new Date(file.lastModified)) : null }, keepingParts());
    } catch (error) {
      if (error.name !== "AbortError") fill(result, h("section.card", failure(error, () => start(file, fromCamera))));
    }
  }

  function draw(shown) {
    const { file, given, answer, keeping } = (latest.shown = shown);
    if (signal.aborted) return;
    const form = answer.preview && detailsForm(answer, given, setup, (revised) => ask(file, revised, keeping));
    const photo = answer.preview && h("figure.photo", h("img", { src: answer.preview, alt: "Your photo" }), h("figcaption.note", file.name));
    const details = answer.preview && detailsCard(answer, form);
    const [first, second] = answer.refused
      ? [[refusalCard(answer), details], [photo]]
      : [[verdictCard(answer, setup, placeAssumption(answer, form), form), details], [photo, keepCard(shown, form, setup, draw), whyCard(answer)]];
    picker.classList.add("compact");
    fill(result, answer.kept && keptNotice(answer.kept), h("div.columns", h("div.stack", first), h("div.stack", second)));
    result.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  addEventListener("dragover", () => picker.classList.add("over"), { signal });
  addEventListener("dragleave", () => picker.classList.remove("over"), { signal });
  addEventListener("drop", (event) => {
    picker.classList.remove("over");
    start(event.dataTransfer.files[0]);
  }, { signal });
  addEventListener("paste", (event) => start(event.clipboardData.files[0]), { signal });
  fill(main, h("div.stack.narrow", picker, result));
  if (latest.shown) draw(latest.shown);
}

const queryOf = ({ edits, ...rest }) => ({ ...rest, ...spelled(edits) });

// Whatever type the file claims, so that the server never takes it for JSON.
const asBytes = (file) => file.slice(0, file.size, "application/octet-stream");

function pickerCard(setup, start) {
  const choice = (text, kind, capture) => {
    const onchange = ({ target }) => {
      start(target.files[0], Boolean(capture));
      target.value = "";
    };
    const input = h("input", { type: "file", accept: "image/*,.heic,.heif", capture, hidden: true, onchange });
    return [h(`button.${kind}`, { onclick: () => input.click() }, text), input];
  };
  const hasCamera = matchMedia("(pointer: coarse)").matches;
  return h("section.card.picker",
    h("div.skyline"),
    h("h1", "How is the air?"),
    h("p.lead", "Photograph the horizon by day, with open sky in the top third and something far away below it."),
    h("div.row",
      hasCamera && choice("Take a photo", "primary", "environment"),
      choice("Choose a photo", hasCamera ? "second" : "primary")),
    !hasCamera && h("p.note.lead", "Or drop one anywhere on this page."),
    h("p.note.promise",
      setup.over_network ? "The photo goes to your own computer and no further." : "The photo stays on this computer.",
      " It is not stored unless you keep it."),
    h("p.note.lead", `JPEG, HEIC, PNG, WebP or AVIF, up to ${bytes(setup.max_upload_bytes)}.`));
}

const keptNotice = (kept) =>
  notice("plain", `This photo is already kept, as ${kept.name}`, kept.label !== null && `, and labelled ${labelText(kept)}`,
    ". The estimate uses what is kept with it.");

// Made once for a photo, so that they outlast its redraws.
const keepingParts = () => ({ reading: readingField({ placeholder: "optional" }), outcome: h("div.stack", { role: "status" }) });

function keepCard(shown, form, setup, draw) {
  const { answer, keeping } = shown;
  const { reading, outcome } = keeping;
  const why = {
    unknown: `This view is new to the device, so it judged the photo alone. Keep ${setup.photos_for_a_view} or more photos of it to narrow the interval.`,
    known: `The device knows this view. Add a sensor’s reading on ${setup.days_to_calibrate} or more days to calibrate it.`,
    calibrated: "The device knows this view, and has calibrated it with your readings. More readings keep it sharp.",
  }[answer.measurement.view];
  outcome.replaceChildren();

  async function keep({ target }) {
    const input = target.pm25;
    const pm25 = input.value;
    const now = form.edited() ? await form.send() : shown;
    if (now.answer.refused) throw new Error("Not kept: with what you typed, the photo is refused.");
    latest.pending?.abort();
    const description = await api("photos", { method: "POST", body: asBytes(now.file), query: { ...queryOf(now.given), pm25 } });
    if (latest.shown !== now) return;
    // The library holds it all now. Said again, it could undo a later correction.
    input.value = "";
    draw({ ...now, given: { name: now.given.name, edits: {} }, answer: { ...now.answer, ...description } });
    fill(outcome, notice("good", pm25 ? `Kept, with a reading of ${pm25} µg/m³. ` : "Kept. ", h("a", { href: "#/history" }, "See the history")));
    outcome.scrollIntoView({ block: "center" });
  }

  return card("Teach it this view",
    h("p", why),
    placeAssumption(answer, form),
    h("form.row", { onsubmit: action(keep) }, reading, h("button.primary", answer.kept ? "Keep photo with changes" : "Keep photo")),
    note("Give the PM2.5 concentration at the time of the photo, not an AQI number.", answer.kept && " Whatever you leave untouched stays as it is."),
    note(answer.clock
      ? `It is kept as taken on ${takenText(answer)}.`
      : `This photo has no time, so it counts for ${answer.kept ? dayText(answer.kept.day) : "today"} unless you type one in.`),
    outcome);
}
