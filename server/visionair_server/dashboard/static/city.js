// The City map tab: one hour's estimates and their uncertainty, the stations, and the patterns.
// Its address is #/city/TIME/LAT,LON, where both may be left out.

import { api, watch } from "/static/web/api.js";
import { chart, loadPlotly } from "/static/web/charts.js";
import { capitalised, count, number, percent } from "/static/web/format.js";
import { badge, card, command, empty, failure, fill, h, loading, note, notice, table, toast, update } from "/static/web/ui.js";
import { clockCard } from "./city_clock.js";
import { category, concentrations, uncertainty } from "./city_maps.js";
import { patternCard } from "./city_patterns.js";
import { parsePlace, placeCard } from "./city_place.js";
import { breakable } from "./labels.js";

const SCALE_KEY = "city-scale";

export async function show(main, { parts, signal }) {
  loadPlotly().catch(() => {});
  fill(main, loading("Fitting the map to the stations…"));
  let page;
  await watch("city", (city) => {
    if (!city) {
      page = null; // If the readings come back, the page is built again.
      return fill(main, h("section.card", nothingYet()));
    }
    page ??= newPage(main, city, parts.map(decodeURIComponent), signal);
    page.follow(city);
  }, { signal, everyMs: 5000 });
}

const nothingYet = () =>
  empty("No station readings yet",
    h("p", "The map is drawn from hourly PM2.5 at stations. Give the server a file of them."),
    command("visionair server run --readings FILE"));

const warnings = (lines) => lines.map((line) => notice("warn", `${capitalised(line)}.`));

function newPage(main, city, [time, coordinates], signal) {
  let shown, estimate;
  let asking = false;
  let stale = false;
  let inAddress = Boolean(time);

  const clock = clockCard(city, chosen);
  const where = placeCard(chosen, draw);
  if (time && !clock.goTo(time)) toast(`The readings do not cover ${time}, so this is their latest hour.`, "warn");
  where.pick(parsePlace(coordinates ?? ""));

  function chosen() {
    inAddress = true;
    ask();
  }
  const events = {
    plotly_click({ points: [{ x, y }] }) {
      where.pick({ lat: y, lon: x });
      chosen();
    },
    plotly_relayout(change) {
      const middle = (axis) => (change[`${axis}.range[0]`] + change[`${axis}.range[1]`]) / 2;
      if (Number.isNaN(middle("xaxis") + middle("yaxis"))) return;
      where.centreOn({ lat: middle("yaxis"), lon: middle("xaxis") });
      draw();
    },
  };
  const height = Math.min(480, innerWidth - 110);
  const [levels, widths] = [chart(height, events), chart(height, events)];
  const [trouble, stations, sites, patternWarnings, patterns] = [h("div.stack"), h("div.capped"), h("div"), h("div.stack"), h("div.stack")];
  const census = h("h2", "Stations");
  const onchange = () => {
    localStorage.setItem(SCALE_KEY, scale.value);
    draw();
  };
  const scale = h("select", { "aria-label": "AQI scale", onchange },
    Object.entries(city.scales).map(([value, { title }]) =>
      h("option", { value, selected: value === localStorage.getItem(SCALE_KEY) }, title)));

  fill(main,
    h("div.row.apart", h("div.row", h("h1", "City map"), city.synthetic && badge("plain", "Synthetic")), h("div", scale)),
    city.synthetic && notice("plain", "This is the rendered city. To see your own:", command("visionair dashboard --readings FILE")),
    clock, trouble, where,
    h("div.columns",
      card("PM2.5, hourly mean in µg/m³", levels),
      card("Uncertainty: width of the 90% interval", widths)),
    h("div.columns",
      h("section.card", census, stations),
      card("Where a new station or camera would help most", sites,
        note(`Every part of the map counts the same, whoever lives there. There is no answer over ${city.max_distance_km} km from a station.`))),
    h("h2", "Patterns"),
    patternWarnings, patterns);

  // One request at a time: a dragged slider skips the hours that it has already passed.
  async function ask() {
    stale = true;
    if (asking) return;
    asking = true;
    try {
      while (stale) {
        stale = false;
        const [{ hour }, { place }] = [clock, where];
        if (inAddress) history.replaceState(null, "", `#/city/${clock.written()}${place ? `/${place.lat},${place.lon}` : ""}`);
        [shown, estimate] = await Promise.all([
          api(`city/hours/${hour}`, { signal }),
          place && api(`city/hours/${hour}/place`, { signal, query: place }),
        ]);
        clock.announce(hour);
        draw();
      }
    } catch (error) {
      if (!signal.aborted) update(trouble, failure(error, ask));
    }
    asking = false;
  }

  function draw() {
    if (!shown) return;
    const classes = city.scales[scale.value];
    const blank = shown.pm25.every((value) => value == null);
    update(trouble, blank && notice("warn", "No station reported in this hour or the hours before it, so there is no map."),
      warnings([...shown.cautions, ...city.cautions]));
    where.draw(city, shown, estimate, classes);
    levels.draw(() => concentrations(city, shown, where.view(), classes));
    widths.draw(() => uncertainty(city, shown, where.view()));
    const standing = ({ pm25, doubted, possible_hot_spot }) => {
      if (pm25 == null) return badge("plain", "No reading");
      return doubted ? badge("warn", possible_hot_spot ? "Hot spot or fault" : "Doubted") : category(classes, pm25);
    };
    const reporting = shown.stations.filter(({ pm25 }) => pm25 != null).length;
    census.textContent = `${reporting} of ${count(shown.stations.length, "station")} reporting`;
    update(stations, table("Stations",
      [["Station", (row) => h("span.name", breakable(row.station))], ["PM2.5", (row) => number(row.pm25, 1)], ["Category", (row) => h("span.name", standing(row))]],
      shown.stations));
  }

  async function findPatterns() {
    const asked = city;
    if (!patterns.hasChildNodes()) fill(patterns, loading("Looking for patterns…"));
    try {
      const [found, { stations }] = await Promise.all([api("city/patterns", { signal }), api(`city/hours/${clock.hour}`, { signal })]);
      if (asked !== city) return;
      const cards = found.map((pattern) => patternCard(pattern, stations, city.grid));
      fill(patterns, cards, note("Each pattern is a product of its profiles; the dashed line is its own mean. Doubted readings are left out. Patterns describe, and do not prove a source."));
      cards.forEach((each) => each.draw());
      const cautions = await api("city/patterns/cautions", { signal });
      if (asked === city) update(patternWarnings, warnings(cautions));
    } catch (error) {
      if (signal.aborted || asked !== city) return;
      update(patternWarnings);
      fill(patterns, note(`No patterns: ${error.message}.`));
    }
  }

  return {
    follow(latest) {
      city = latest;
      clock.follow(city);
      ask();
      update(sites, table("Best new sites",
        [["Site", (site) => city.sites.indexOf(site) + 1], ["Latitude", (site) => number(site.lat, 3)],
          ["Longitude", (site) => number(site.lon, 3)], ["Less variance", (site) => percent(site.gain)]],
        city.sites));
      findPatterns();
    },
  };
}
