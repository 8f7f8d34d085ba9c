// The photo's time, place, weather and usual level: what was used, and the form that corrects it.

import { api } from "/static/web/api.js";
import { moment, number } from "/static/web/format.js";
import { action, card, facts, field, h, note, notice, toast } from "/static/web/ui.js";

const ORIGINS = {
  typed: "typed in",
  photo: "from the photo",
  name: "from the file’s name",
  saved: "your saved place",
  shutter: "when you took it",
  fetched: "from Open-Meteo",
  bulletin: "from your federation’s bulletin",
};
const WHERE = ["lat", "lon", "elsewhere"];

/** With this device's offset, so that the photo counts for the right day. */
export function localIso(date) {
  const minutes = -date.getTimezoneOffset();
  const two = (value) => String(Math.floor(value)).padStart(2, "0");
  const clock = new Date(date.getTime() + 60_000 * minutes).toISOString().slice(0, 19);
  return `${clock}${minutes < 0 ? "-" : "+"}${two(Math.abs(minutes) / 60)}:${two(Math.abs(minutes) % 60)}`;
}

/** As clocks showed it where the photo was taken. */
export const clockTime = (iso) => moment(iso.slice(0, 19));

/** Some cameras name their files in UTC, which is not what local clocks showed. */
export const takenText = ({ clock, conditions, origins }) =>
  clockTime(clock) + (origins.time === "name" && conditions.taken_at?.endsWith("Z") ? " UTC" : "");

export const placeText = ({ lat, lon }) =>
  `${number(Math.abs(lat), 2)}° ${lat < 0 ? "S" : "N"}, ${number(Math.abs(lon), 2)}° ${lon < 0 ? "W" : "E"}`;

export const placeAssumption = ({ conditions, origins }, form) =>
  [origins.place, origins.typical].includes("saved") &&
  notice("plain", "Assumed to be at your saved place",
    origins.typical === "saved" && `, where PM2.5 is usually ${conditions.typical_pm25} µg/m³`, ". ",
    h("button.small", { onclick: action(form.leaveSavedPlace) }, "Not there?"));

export function detailsCard(answer, form) {
  const { conditions, clock, origins } = answer;
  const told = (part, text) => (origins[part] ? [text(), h("br"), h("small", ORIGINS[origins[part]])] : "Unknown");
  const weather = () =>
    [["temperature_c", " °C"], ["humidity_pct", "% humidity"], ["wind_speed_ms", " m/s wind"]]
      .filter(([name]) => conditions[name] != null)
      .map(([name, unit]) => number(conditions[name]) + unit)
      .join(", ");
  const fetchable = conditions.taken_at && origins.place;
  return card("Time, place and weather",
    facts([
      ["Time", told("time", () => takenText(answer))],
      ["Place", told("place", () => placeText(conditions))],
      ["Weather", told("weather", weather)],
      ["Usual PM2.5", told("typical", () => `${conditions.typical_pm25} µg/m³`)],
      origins.past && ["Recent station reading", told("past", () => `${number(conditions.past_pm25)} µg/m³, ${number(conditions.past_km)} km away`)],
    ]),
    !["fetched", "bulletin"].includes(origins.weather) && [
      h("button", { disabled: !fetchable, onclick: action(() => form.send({ fetch_weather: true })) }, "Fetch the weather"),
      note(fetchable
        ? "Weather narrows the interval. Fetching it tells Open-Meteo the place, to about 10 km, and the fortnight. This computer keeps the answer and logs the request."
        : `Weather narrows the interval. To fetch it, give the ${clock ? "place" : origins.place ? "time" : "time and place"} below.`),
    ],
    origins.typical === "fetched" && note("The usual level is modelled by CAMS ENSEMBLE (Copernicus), through Open-Meteo.com. A station’s own median is better."),
    !origins.typical && !["labels", "typical"].includes(answer.measurement?.anchor) && [
      h("button", { disabled: !origins.place, onclick: action(() => form.send({ fetch_typical_pm25: true })) }, "Fetch the usual level"),
      note(origins.place
        ? "The usual level anchors the estimate. Fetching it tells Open-Meteo the place, to about 10 km. This computer keeps the answer and logs the request."
        : "The usual level anchors the estimate. Type it in below, or give the place to fetch it."),
    ],
    form.element);
}

/** `given` is what the user has said so far. send() calls ask(given) with what is typed now. */
export function detailsForm({ conditions, origins }, given, setup, ask) {
  const amount = (label, name, min, max) => field(label, { name, type: "number", step: "any", min, max, value: given[name] });
  const tick = (name, checked, text) => h("label.check", h("input", { type: "checkbox", name, checked }), text);

  async function locate({ target: { form } }) {
    const { coords } = await new Promise((found, fail) =>
      navigator.geolocation.getCurrentPosition(found, () => fail(new Error("The browser gave no location. Type it in.")), { timeout: 15_000 }));
    form.lat.value = coords.latitude.toFixed(3);
    form.lon.value = coords.longitude.toFixed(3);
  }

  const typed = () => Object.fromEntries(new FormData(form));
  const edited = (names = Object.keys({ ...sent, ...typed() })) => names.some((name) => typed()[name] !== sent[name]);

  async function send(changes) {
    if (!form.checkValidity()) {
      element.open = true;
      form.reportValidity();
      throw new Error("Correct the time, place, weather or usual level that you typed.");
    }
    const { save, elsewhere, taken_at, ...numbers } = typed();
    if (save) {
      const { lat, lon } = numbers.lat || numbers.lon ? numbers : conditions;
      if (!`${lat ?? ""}` || !`${lon ?? ""}`) throw new Error("Give the latitude and longitude to save.");
      // A level that was fetched or saved for one place is not carried to another.
      const found = origins.typical !== "typed" && !edited(WHERE) && conditions.typical_pm25;
      const place = { lat: +lat, lon: +lon, typical_pm25: +numbers.typical_pm25 || found || null };
      await api("place", { method: "PUT", json: place });
      setup.place = place;
      toast("Place saved. Photos that have lost theirs will use it.");
    }
    return ask({
      ...given, ...numbers,
      taken_at: taken_at && localIso(new Date(taken_at)),
      at_saved_place: !elsewhere,
      // Pressing Fetch allows one time and place to be sent, and no other.
      fetch_weather: given.fetch_weather && !edited(["taken_at", ...WHERE]),
      fetch_typical_pm25: given.fetch_typical_pm25 && !edited(WHERE),
      ...changes,
    });
  }

  function leaveSavedPlace() {
    form.elsewhere.checked = true;
    return send();
  }

  function askForTypical() {
    element.open = true;
    form.typical_pm25.focus();
  }

  const form = h("form.stack", { onsubmit: action(() => send()) },
    field("Time, by this device’s clock", { name: "taken_at", type: "datetime-local", value: given.taken_at?.slice(0, 16) }),
    h("div.row", amount("Latitude", "lat", -90, 90), amount("Longitude", "lon", -180, 180)),
    amount("Usual (median) PM2.5 there, µg/m³", "typical_pm25", 1, 500),
    h("div.row.apart",
      tick("save", false, "Save as my place, with its usual level"),
      h("button.small", { type: "button", onclick: action(locate) }, "Use my location")),
    (setup.place || origins.place === "saved") && tick("elsewhere", given.at_saved_place === false, "This photo is not from my saved place"),
    h("div.row",
      amount("Temperature, °C", "temperature_c", -70, 60),
      amount("Humidity, %", "humidity_pct", 0, 100),
      amount("Wind, m/s", "wind_speed_ms", 0, 80)),
    h("button.primary", "Estimate again"));
  const element = h("details", h("summary", "Type them in"), form);
  const sent = typed();
  return { element, edited, send, leaveSavedPlace, askForTypical };
}
