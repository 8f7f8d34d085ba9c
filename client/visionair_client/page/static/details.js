// The Estimate tab's card of the photo's time, place, weather and usual level, and its form.

import { api } from "../web/api.js";
import { card, h, note, notice, toast } from "../web/ui.js";
import { descriptionFacts, usesSavedPlace, WEATHER_QUANTITIES } from "./description.js";
import { detailFields, editsIn, elsewhereTick, tick } from "./fields.js";
import { action } from "./visit.js";

const WHERE = ["lat", "lon", "at_saved_place"];

export const placeAssumption = (answer, form) =>
  usesSavedPlace(answer) &&
  notice("plain", "Assumed to be at your saved place",
    answer.origins.typical === "saved" && `, where PM2.5 is usually ${answer.conditions.typical_pm25} µg/m³`, ". ",
    h("button.small", { onclick: action(form.leaveSavedPlace) }, "Not there?"));

export function detailsCard(answer, form) {
  const { conditions, clock, origins, weather_origins } = answer;
  const sources = Object.values(weather_origins);
  const fetchable = conditions.taken_at && origins.place;
  return card("Time, place and weather",
    descriptionFacts(answer),
    sources.length < WEATHER_QUANTITIES && sources.every((origin) => origin === "typed") && [
      h("button", { disabled: !fetchable, onclick: action(() => form.send({ fetch_weather: true })) }, "Fetch the weather"),
      note(fetchable
        ? "Weather narrows the interval. Fetching it tells Open-Meteo the place, to about 11 km, and the fortnight. This device keeps the answer and logs the request."
        : `Weather narrows the interval. To fetch it, give the ${clock ? "place" : origins.place ? "time" : "time and place"} below.`),
    ],
    origins.typical === "fetched" && note("The usual level is modelled by CAMS ENSEMBLE (Copernicus), through Open-Meteo.com. A station’s own median is better."),
    !origins.typical && !["labels", "typical"].includes(answer.measurement?.anchor) && [
      h("button", { disabled: !origins.place, onclick: action(() => form.send({ fetch_typical_pm25: true })) }, "Fetch the usual level"),
      note(origins.place
        ? "The usual level anchors the estimate. Fetching it tells Open-Meteo the place, to about 11 km. This device keeps the answer and logs the request."
        : "The usual level anchors the estimate. Type it in below, or give the place to fetch it."),
    ],
    form.element);
}

/**
 * `given` is what the user has said since choosing or keeping the photo. send() calls ask(given) with what is typed now.
 * `typing` is what an earlier form's typing() gave.
 */
export function detailsForm(answer, given, setup, ask, typing) {
  const { conditions, origins } = answer;
  const edited = (names) => Object.keys(editsIn(form)).some((name) => !names || names.includes(name));

  async function savePlace() {
    const [lat, lon] = [form.lat.value || conditions.lat, form.lon.value || conditions.lon];
    if (!`${lat ?? ""}` || !`${lon ?? ""}`) throw new Error("Give the latitude and longitude to save.");
    // A level that was fetched or saved for one place is not carried to another.
    const found = origins.typical !== "typed" && !edited(WHERE) && conditions.typical_pm25;
    const typical_pm25 = +form.typical_pm25.value || found || (edited(["typical_pm25"]) ? null : undefined);
    await api("place", { method: "PUT", json: { lat: +lat, lon: +lon, typical_pm25 } });
    setup.place = (await api("setup")).place;
    toast("Place saved. Photos that have lost theirs will use it.");
  }

  const send = async (wishes) => ask({ ...(await givenNow()), ...wishes });

  async function givenNow() {
    if (!form.checkValidity()) {
      element.open = true;
      form.reportValidity();
      throw new Error("Correct the time, place, weather or usual level that you typed.");
    }
    if (form.save.checked) await savePlace();
    return {
      ...given,
      edits: { ...given.edits, ...editsIn(form) },
      // Pressing Fetch allows one time and place to be sent, and no other.
      fetch_weather: given.fetch_weather && !edited(["taken_at", ...WHERE]),
      fetch_typical_pm25: given.fetch_typical_pm25 && !edited(WHERE),
    };
  }

  function leaveSavedPlace() {
    form.elsewhere.checked = true;
    return send();
  }

  function askForTypical() {
    element.open = true;
    form.typical_pm25.focus({ preventScroll: true });
    form.typical_pm25.scrollIntoView({ block: "center" });
  }

  const couldUseSavedPlace = setup.place && (!origins.place || given.edits.at_saved_place === false);
  const form = h("form.stack", { onsubmit: action(() => send()) },
    detailFields(answer,
      tick("save", false, "Save as my place, with its usual level"),
      (usesSavedPlace(answer) || couldUseSavedPlace) && elsewhereTick(!usesSavedPlace(answer))),
    h("button.primary", "Estimate again"));
  const element = h("details", h("summary", "Type them in"), form);
  const inputs = [...form.querySelectorAll("input")];
  for (const input of inputs) Object.assign(input, typing?.[input.name]);
  element.open = edited() || form.save.checked;
  const changes = () => inputs.filter((one) => (one.type === "checkbox" ? one.checked !== one.defaultChecked : one.value !== one.defaultValue));
  const typingNow = () => Object.fromEntries(changes().map(({ name, value, checked }) => [name, { value, checked }]));
  return { element, given: givenNow, typing: typingNow, send, leaveSavedPlace, askForTypical };
}
