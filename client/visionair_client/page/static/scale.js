// The chosen AQI scale: its picker, and the bar that places an interval on it.

import { h } from "../web/ui.js";

// A pick on the page overrules one default, and not the next one that `app --scale` is given.
const keyOf = ({ scale }) => (scale === "us" ? "scale" : `scale over ${scale}`);

export function chosenScale(setup) {
  const name = localStorage.getItem(keyOf(setup));
  return name in setup.scales ? name : setup.scale;
}

export function scalePicker(setup, changed) {
  const onchange = (event) => {
    localStorage.setItem(keyOf(setup), event.target.value);
    changed();
  };
  const options = Object.entries(setup.scales).map(([value, { title }]) =>
    h("option", { value, selected: value === chosenScale(setup) }, title));
  return h("select", { onchange }, options);
}

/** Black or white, whichever reads better on a band's colour (WCAG's relative luminance). */
export function inkOn(colour) {
  const [r, g, b] = [1, 3, 5].map((at) => (parseInt(colour.slice(at, at + 2), 16) / 255) ** 2.2);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b > 0.179 ? "#000" : "#fff";
}

const bandOf = (bands, pm25) => bands.findLastIndex((band) => band.from_pm25 <= pm25);

/** Every band is equally wide, and the open-ended last one is drawn to twice its start. `pm25` is optional, and `high` may be null. */
export function scaleBar(bands, { pm25, low, high }) {
  const edges = [...bands.map((band) => band.from_pm25), 2 * bands.at(-1).from_pm25];
  const at = (value) => {
    const band = bandOf(bands, value);
    const within = Math.min(1, (value - edges[band]) / (edges[band + 1] - edges[band]));
    return (100 * (band + within)) / bands.length;
  };
  return h("div.bar", { "aria-hidden": "true" },
    h(high === null ? "div.reach.open" : "div.reach", { style: { left: `${at(low)}%`, right: `${100 - at(high ?? Infinity)}%` } }),
    pm25 != null && h("div.pin", { style: { left: `${at(pm25)}%` } }),
    h("ol", bands.map((band) =>
      h("li", { title: band.category, style: { "--band": band.colour } }, h("span", `${band.from_pm25}`)))));
}
