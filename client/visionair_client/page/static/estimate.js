// The Estimate tab: take or drop a photo, read the answer, and keep the photo if you like.

import { api } from "/static/web/api.js";
import { bytes } from "/static/web/format.js";
import { action, card, failure, field, fill, h, loading, note, notice } from "/static/web/ui.js";
import { refusalCard, verdictCard, whyCard } from "./answer.js";
import { detailsCard, detailsForm, localIso, placeAssumption, takenText } from "./details.js";

const JUST_TAKEN_MS = 120_000;
// In memory alone, so that a look at another tab does not lose the answer.
let last;

// Or a photo dropped on another tab would replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());

export async function show(main, { signal }) {
  const setup = await api("setup", { signal });
  const result = h("div.stack", { tabindex: -1, "aria-label": "Result", role: "region" });
  const picker = pickerCard(setup, start);
  let pending;

  async function ask(file, given, keeping) {
    pending?.abort();
    const mine = (pending = new AbortController());
    if (file.size > setup.max_upload_bytes) {
      const reason = `The file is ${bytes(file.size)}, and the limit is ${bytes(setup.max_upload_bytes)}`;
      return draw({ answer: { refused: { reason, remedy: "Export a smaller copy" } } });
    }
    const answer = await api("estimate", { method: "POST", body: asBytes(file), query: given, signal: mine.signal });
    const shown = { file, given, answer, keeping };
    draw(shown);
    return shown;
  }

  async function start(file, fromCamera) {
    if (!file) return;
    // Cameras opened from a page often leave the time out of the file.
    const justTaken = fromCamera && Date.now() - file.lastModified < JUST_TAKEN_MS;
    last = null;
    picker.classList.add("compact");
    fill(result, h("section.card", loading("Measuring the haze…")));
    try {
      await ask(file, { name: file.name, shutter_at: justTaken ? localIso(new Date(file.lastModified)) : null }, keepingParts());
    } catch (error) {
      if (error.name !== "AbortError") fill(result, h("section.card", failure(error, () => start(file, fromCamera))));
    }
  }

  function draw(shown) {
    const { file, given, answer, keeping } = (last = shown);
    if (signal.aborted) return;
    const form = answer.preview && detailsForm(answer, given, setup, (revised) => ask(file, revised, keeping));
    const photo = answer.preview && h("figure.photo", h("img", { src: answer.preview, alt: "Your photo" }), h("figcaption.note", file.name));
    const details = answer.preview && detailsCard(answer, form);
    const [first, second] = answer.refused
      ? [[refusalCard(answer.refused), details], [photo]]
      : [[verdictCard(answer, setup, placeAssumption(answer, form), form), details], [photo, keepCard(shown, form, setup), whyCard(answer)]];
    picker.classList.add("compact");
    result.replaceChildren(h("div.columns", h("div.stack", first), h("div.stack", second)));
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
  if (last) draw(last);
}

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

// Made once for a photo, so that they outlast its redraws.
const keepingParts = () => ({
  reading: field("Sensor reading, µg/m³", { name: "pm25", type: "number", step: "any", min: 0, max: 5000, placeholder: "optional" }),
  outcome: h("div.stack", { role: "status" }),
  kept: false,
});

function keepCard(shown, form, setup) {
  const { answer, keeping } = shown;
  const { reading, outcome } = keeping;
  const why = {
    unknown: `This view is new to the device, so it judged the photo alone. Keep ${setup.photos_for_a_view} or more photos of it to narrow the interval.`,
    known: `The device knows this view. Add a sensor’s reading on ${setup.days_to_calibrate} or more days to calibrate it.`,
    calibrated: "The device knows this view, and has calibrated it with your readings. More readings keep it sharp.",
  }[answer.measurement.view];
  outcome.replaceChildren();

  async function keep({ target }) {
    const pm25 = target.pm25.value;
    const { file, given, answer } = form.edited() ? await form.send() : shown;
    if (answer.refused) throw new Error("Not kept: with what you typed, the photo is refused.");
    // A correction replaces what was kept; any other upload of the same photo only adds to it.
    const afresh = keeping.kept || given.at_saved_place === false;
    // With the conditions that were shown, so that nothing is fetched again.
    await api("photos", { method: "POST", body: asBytes(file), query: { ...answer.conditions, name: given.name, at_saved_place: false, afresh, pm25 } });
    keeping.kept = true;
    fill(outcome, notice("good", pm25 ? `Kept, with a reading of ${pm25} µg/m³. ` : "Kept. ", h("a", { href: "#/history" }, "See the history")));
    outcome.scrollIntoView({ block: "center" });
  }

  return card("Teach it this view",
    h("p", why),
    placeAssumption(answer, form),
    h("form.row", { onsubmit: action(keep) }, reading, h("button.primary", "Keep photo")),
    note("Give the PM2.5 concentration at the time of the photo, not an AQI number."),
    note(answer.clock
      ? `It is kept as taken on ${takenText(answer)}.`
      : "This photo has no time, so it counts as today’s unless you type one in."),
    outcome);
}
