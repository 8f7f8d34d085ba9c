// The fields that correct a photo's time, place and weather. Only those that are changed are sent.

import { field, h } from "../web/ui.js";
import { isElsewhere, localIso } from "./description.js";
import { action } from "./visit.js";

export const tick = (name, checked, text) => h("label.check", h("input", { type: "checkbox", name, checked }), text);

export const readingField = (attributes) =>
  field("Sensor reading, µg/m³", { name: "pm25", type: "number", step: "any", min: 0, max: 5000, ...attributes });

/** A field holds what was typed. What was derived shows through in grey, and is used while the field is empty. */
export function detailFields({ conditions, typed, clock }, ...afterPlace) {
  const amount = (label, name, min, max) => {
    const derived = typed[name] === null && conditions[name] !== null;
    return field(label, { name, type: "number", step: "any", min, max, value: typed[name], placeholder: derived && `${+conditions[name].toFixed(3)}` });
  };
  const offset = conditions.taken_at?.match(/(Z|[+-]\d\d:\d\d)$/)[0];
  return [
    field(isElsewhere(conditions) ? "Time, by the clocks where it was taken" : "Time, by this device’s clock",
      { name: "taken_at", type: "datetime-local", value: clock?.slice(0, 16), "data-offset": isElsewhere(conditions) && offset }),
    h("div.row",
      amount("Latitude", "lat", -90, 90),
      amount("Longitude", "lon", -180, 180),
      h("button", { type: "button", onclick: action(locate) }, "Use my location")),
    amount("Usual (median) PM2.5 there, µg/m³", "typical_pm25", 1, 500),
    afterPlace,
    h("div.amounts",
      amount("Temperature, °C", "temperature_c", -70, 60),
      amount("Humidity, %", "humidity_pct", 0, 100),
      amount("Wind, m/s", "wind_speed_ms", 0, 80),
      amount("Wind from, °", "wind_dir_deg", 0, 360),
      amount("Pressure, hPa", "pressure_hpa", 450, 1100),
      amount("Rain, mm an hour", "precip_mm", 0, 500)),
  ];
}

export const elsewhereTick = (checked) => tick("elsewhere", checked, "This photo is not from my saved place");

async function locate({ target: { form } }) {
  const { coords } = await new Promise((found, fail) =>
    navigator.geolocation.getCurrentPosition(found, () => fail(new Error("The browser gave no location. Type it in.")), { timeout: 15_000 }));
  form.lat.value = coords.latitude.toFixed(3);
  form.lon.value = coords.longitude.toFixed(3);
}

/** The values that the user has changed, by name. Null stands for one that was emptied. */
export function editsIn(form) {
  const changed = [...form.querySelectorAll("input:not([type=checkbox])")].filter((input) => input.value !== input.defaultValue);
  const timeIn = ({ value, dataset: { offset } }) => (offset ? value + offset : localIso(new Date(value)));
  const read = (input) => (input.value === "" ? null : input.type === "number" ? +input.value : timeIn(input));
  const edits = Object.fromEntries(changed.map((input) => [input.name, read(input)]));
  const { elsewhere } = form;
  if (elsewhere && elsewhere.checked !== elsewhere.defaultChecked) edits.at_saved_place = !elsewhere.checked;
  return edits;
}

/** Edits as the API takes them. */
export const spelled = (edits) => ({ ...edits, clear: Object.keys(edits).filter((name) => edits[name] === null).join(",") });
