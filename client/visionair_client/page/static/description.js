// A photo's time, place, weather and label in words, each with where it came from.

import { moment, number } from "../web/format.js";
import { facts, h } from "../web/ui.js";

const ORIGINS = {
  typed: "typed in",
  photo: "from the photo",
  name: "from the file’s name",
  saved: "your saved place",
  shutter: "when it was taken",
  fetched: "from Open-Meteo",
  bulletin: "from your federation’s bulletin",
};
const WEATHER_TEXT = {
  temperature_c: (value) => `${number(value)} °C`,
  humidity_pct: (value) => `${number(value)}% humidity`,
  wind_speed_ms: (value) => `${number(value, 1)} m/s wind`,
  wind_dir_deg: (value) => `wind from ${number(value)}°`,
  pressure_hpa: (value) => `${number(value)} hPa`,
  precip_mm: (value) => `${number(value, 1)} mm rain`,
};
export const WEATHER_QUANTITIES = Object.keys(WEATHER_TEXT).length;
const LABELS = {
  typed: "your sensor reading",
  readings: "a reading that was matched to it by its time",
  bulletin: "a station’s reading from your federation’s bulletin",
};

/** With this device's offset, so that the photo counts for the right day. */
export function localIso(date) {
  const minutes = -date.getTimezoneOffset();
  const two = (value) => String(Math.floor(value)).padStart(2, "0");
  const clock = new Date(date.getTime() + 60_000 * minutes).toISOString().slice(0, 19);
  return `${clock}${minutes < 0 ? "-" : "+"}${two(Math.abs(minutes) / 60)}:${two(Math.abs(minutes) % 60)}`;
}

export const dayText = (day) => new Date(`${day}T12:00`).toLocaleDateString(undefined, { dateStyle: "medium" });

/** Whether clocks there showed another time than this device's. */
export const isElsewhere = ({ taken_at }) => Boolean(taken_at) && localIso(new Date(taken_at)).slice(0, 19) !== taken_at.slice(0, 19);

/** As clocks showed it where the photo was taken, with the offset where this device's is another. */
export function takenText({ clock, conditions: { taken_at } }) {
  return moment(clock.slice(0, 19)) + (isElsewhere({ taken_at }) ? ` UTC${taken_at.endsWith("Z") ? "" : taken_at.slice(-6)}` : "");
}

export const placeText = ({ lat, lon }) =>
  `${number(Math.abs(lat), 2)}° ${lat < 0 ? "S" : "N"}, ${number(Math.abs(lon), 2)}° ${lon < 0 ? "W" : "E"}`;

export const labelText = ({ label, label_origin }) => `${+label.toFixed(1)} µg/m³, ${LABELS[label_origin]}`;

export const usesSavedPlace = ({ origins }) => [origins.place, origins.typical].includes("saved");

export function descriptionFacts(description) {
  const { conditions, origins, weather_origins, kept } = description;
  const credited = (text, origin) => h("p", text, h("br"), h("small", ORIGINS[origin]));
  const told = (part, text, unknown = "Unknown") => (origins[part] ? credited(text(), origins[part]) : unknown);
  const weather = [...new Set(Object.values(weather_origins))].map((origin) => {
    const names = Object.keys(weather_origins).filter((name) => weather_origins[name] === origin);
    return credited(names.map((name) => WEATHER_TEXT[name](conditions[name])).join(", "), origin);
  });
  const distance = conditions.past_km === null ? "" : `, ${number(conditions.past_km)} km away`;
  const list = facts([
    ["Time", told("time", () => takenText(description), kept ? `Unknown; it counts for ${dayText(kept.day)}` : "Unknown")],
    ["Place", told("place", () => placeText(conditions))],
    ["Weather", weather.length ? weather : "Unknown"],
    ["Usual PM2.5", told("typical", () => `${conditions.typical_pm25} µg/m³`)],
    origins.past && ["Recent station reading", told("past", () => `${number(conditions.past_pm25)} µg/m³${distance}`)],
  ]);
  list.classList.add("description");
  return list;
}
