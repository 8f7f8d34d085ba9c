// The Estimate tab: take or drop a photo, read the answer, and keep the photo if you like.

import { api } from "../web/api.js";
import { bytes } from "../web/format.js";
import { card, failure, fill, h, loading, note, notice, toast } from "../web/ui.js";
import { refusalCard, verdictCard, whyCard } from "./answer.js";
import { sameViewButton } from "./camera.js";
import { dayText, labelText, localIso, takenText } from "./description.js";
import { detailsCard, detailsForm, placeAssumption } from "./details.js";
import { readingField, spelled } from "./fields.js";
import { action, dropAnswer, latest } from "./visit.js";

const JUST_TAKEN_MS = 120_000;

// Or a photo dropped on another tab would replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());

export async function show(main, { signal }) {
  const [setup, views] = await Promise.all([api("setup", { signal }), api("outlines", { signal })]);
  const result = h("div.stack", { tabindex: -1, "aria-label": "Result", role: "region" });
  const sameView = h("span", { style: { display: "contents" } });
  const offer = (known) => fill(sameView, sameViewButton(known, (file) => start(file, true)));
  const picker = pickerCard(setup, sameView, start);
  offer(views);
  let form;

  async function ask(file, given, keeping, typing) {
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
    const shown = { file, given, answer, keeping, typing };
    draw(shown);
    if (answer.kept) api("outlines", { signal }).then(offer, () => {}); // It may have made a view known.
    return shown;
  }

  async function start(file, fromCamera) {
    if (!file) return;
    // Cameras opened from a page often leave the time out of the file.
    const justTaken = fromCamera && Date.now() - file.lastModified < JUST_TAKEN_MS;
    dropAnswer();
    await measuring(() => ask(file, { name: file.name, edits: {}, shutter_at: justTaken ? localIso(new Date(file.lastModified)) : null }, keepingParts()));
  }

  async function measuring(asking) {
    form = null;
    picker.classList.add("compact");
    fill(result, h("section.card", loading("Measuring the haze…")));
    try {
      await asking();
    } catch (error) {
      if (error.name !== "AbortError") fill(result, h("section.card", failure(error, () => measuring(asking))));
    }
  }

  function draw(shown) {
    const { file, given, answer, keeping } = (latest.shown = shown);
    if (signal.aborted) return;
    form = answer.preview && detailsForm(answer, given, setup, (revised) => ask(file, revised, keeping), shown.typing);
    const photo = answer.preview && h("figure.photo", h("img", { src: answer.preview, alt: "Your photo" }), h("figcaption.note", file.name));
    const details = answer.preview && detailsCard(answer, form);
    const [first, second] = answer.refused
      ? [[refusalCard(answer), details], [photo]]
      : [[verdictCard(answer, setup, placeAssumption(answer, form), form), details], [photo, keepCard(shown, form, setup, ask), whyCard(answer, setup)]];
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
  signal.addEventListener("abort", () => latest.shown && form && (latest.shown.typing = form.typing()));
  if (!latest.shown?.isOutdated) return latest.shown && draw(latest.shown);
  const { file, given, keeping, typing } = latest.shown;
  await measuring(() => ask(file, given, keeping, typing));
}

const queryOf = ({ edits, ...rest }) => ({ ...rest, ...spelled(edits) });

// Whatever type the file claims, so that the server never takes it for JSON.
const asBytes = (file) => file.slice(0, file.size, "application/octet-stream");

function pickerCard(setup, sameView, start) {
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
      choice("Choose a photo", hasCamera ? "second" : "primary"),
      hasCamera && sameView),
    !hasCamera && h("p.note.lead", "Or drop one anywhere on this page."),
    h("p.note.promise",
      setup.over_network ? "The photo goes to your own computer and no further." : `The photo stays on this ${setup.on_phone ? "phone" : "computer"}.`,
      " It is not stored unless you keep it.",
      setup.on_phone && [` You trust ${location.host}, which serves this app’s code: `, h("a", { href: "#/phone" }, "changed code could read your photos"), "."]),
    h("p.note.lead", `JPEG, ${setup.on_phone ? "" : "HEIC, "}PNG, WebP or AVIF, up to ${bytes(setup.max_upload_bytes)}.`));
}

const keptNotice = (kept) =>
  notice("plain", `This photo is in the library, as ${kept.name}`, kept.label !== null && `, and labelled ${labelText(kept)}`,
    ". The estimate uses what is kept with it.");

// Made once for a photo, so that they outlast its redraws.
const keepingParts = () => ({ reading: readingField({ placeholder: "optional" }), outcome: h("div.stack", { role: "status" }) });

function keepCard(shown, form, setup, ask) {
  const { answer, keeping } = shown;
  const { reading, outcome } = keeping;
  const why = {
    unknown: `This view is new to the device, so it judged the photo alone. Keep ${setup.photos_for_a_view} or more photos of it to narrow the interval.`,
    known: `The device knows this view. Add a sensor’s reading on ${setup.days_to_calibrate} or more days to calibrate it.`,
    calibrated: "The device knows this view, and has calibrated it with your readings. More readings keep it sharp.",
  }[answer.measurement.view];
  outcome.replaceChildren();

  // Nothing that the user does meanwhile can cancel this.
  async function keep({ target: { pm25: input } }) {
    const { file } = shown;
    const pm25 = input.value;
    const given = await form.given();
    // If it was deleted elsewhere, all that it was kept with is said again.
    if (answer.kept && !(await api(`photos/${answer.kept.id}`).catch(() => null))) {
      const { taken_at, lat, lon } = answer.conditions;
      given.edits = { ...Object.fromEntries(Object.entries({ ...answer.typed, taken_at, lat, lon }).filter(([, value]) => value !== null)), ...given.edits };
    }
    const { kept } = await api("photos", { method: "POST", body: asBytes(file), query: { ...queryOf(given), pm25 } });
    input.value = "";
    const { low, high } = answer.measurement;
    const doubt = pm25 && (kept.doubt ? `It is left out: ${kept.doubt}. ` : (pm25 > 2 * (high ?? Infinity) || pm25 < low / 2) && "That is far from what the photo shows, so check it. ");
    const [tone, told] = [doubt ? "warn" : "good", pm25 ? `Kept, with a reading of ${pm25} µg/m³. ${doubt || ""}` : "Kept. "];
    if (latest.shown?.file === file) {
      // The library holds it all now. Said again, it could undo a later correction.
      Object.assign(latest.shown, { given: { name: given.name, edits: {} }, typing: null, isOutdated: true });
      if (outcome.isConnected) await ask(file, latest.shown.given, keeping).catch(() => null);
    }
    if (!outcome.isConnected) return toast(`${file.name}: ${told}`, tone);
    fill(outcome, notice(tone, told, h("a", { href: "#/history" }, "See the history")));
    outcome.scrollIntoView({ block: "center" });
  }

  return card("Teach it this view",
    h("p", why),
    placeAssumption(answer, form),
    setup.on_phone && !answer.origins.place && notice("plain", "This photo has no place, so no station can label it. Give one under “Type them in”, and save it for next time."),
    h("form.row", { onsubmit: action(keep) }, reading, h("button.primary", answer.kept ? "Keep photo with changes" : "Keep photo")),
    note("Give the PM2.5 concentration at the time of the photo, not an AQI number.", answer.kept && " Whatever you leave untouched stays as it is."),
    note(answer.clock
      ? `It ${answer.kept ? "is" : "will be"} kept as taken on ${takenText(answer)}.`
      : `This photo has no time, so it counts for ${answer.kept ? dayText(answer.kept.day) : "today"} unless you type one in.`),
    outcome);
}
