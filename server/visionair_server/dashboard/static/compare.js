// Runs side by side. The server averages those that differ only in seed and city.

import { watch } from "/static/web/api.js";
import { chart } from "/static/web/charts.js";
import { count, number } from "/static/web/format.js";
import { card, fill, h, note, notice, table, update } from "/static/web/ui.js";
import { SYNTHETIC, breakable, runsQuery, scoreColumns, settingName, settingValue, stageBadge, syntheticBadge } from "./labels.js";
import { overlaid } from "./plots.js";
import { csvButton } from "./training.js";

const MOST_LINES = 30;
const ALL = "all";

export async function showComparison(main, query, signal) {
  const figure = chart(360);
  const [remarks, scores, settings] = Array.from({ length: 3 }, () => h("div.stack"));
  const [heading, filters] = [h("h1"), h("div.row.filters")];
  const chosen = new Map();
  let comparison;
  const shown = () => comparison.variants.filter((one) => [...chosen].every(([setting, value]) => settingValue(one.settings, setting) === value));
  const shownIds = () => shown().flatMap((one) => one.runs.map((run) => run.id));
  const shownRuns = () => (chosen.size ? runsQuery(shownIds()) : query);

  function draw() {
    const { differing } = comparison;
    const open = differing.filter((setting) => !chosen.has(setting));
    const variants = shown();
    heading.textContent = `Comparing ${count(shownIds().length, "run")}`;
    const nameOf = namer(variants, open);
    const tests = new Set(variants.map((one) => one.test_photos_id).filter(Boolean));
    update(remarks,
      tests.size > 1 && notice("warn", "These were scored on different photos, so each table below ranks only those that share theirs."),
      variants.some(({ runs }) => runs.some((run) => run.devices_reusing)) &&
        notice("warn", "Devices beyond those rendered reuse their photos. Such a run shows what they cost, not what they would teach."),
      variants.length > MOST_LINES && note(`The chart shows the first ${MOST_LINES}. Choose settings to see others.`),
      variants.some(isSynthetic) && note(SYNTHETIC));
    figure.draw(() => overlaid(variants.slice(0, MOST_LINES), (one) => nameOf(one) + (isSynthetic(one) && one.runs.length === 1 ? " (synthetic)" : "")));
    const name = ["Run", (one) => (one.runs.length > 1 ? h("span.name", breakable(nameOf(one))) : h("a.name", { href: `#/runs/${one.runs[0].id}` }, breakable(nameOf(one))))];
    update(scores, scoresTables(variants, name));
    const columns = differing.map((setting) => [settingName(setting), (one) => settingValue(one.settings, setting)]);
    update(settings, columns.length ? table("Settings that differ", [name, ...columns], variants) : note("None: these runs have the same settings."));
  }

  function filter(setting) {
    const values = [...new Set(comparison.variants.map((one) => settingValue(one.settings, setting)))];
    const onchange = ({ target }) => {
      if (target.selectedIndex) chosen.set(setting, target.value);
      else chosen.delete(setting);
      draw();
    };
    return h("label.field", h("span", settingName(setting)),
      h("select", { onchange }, h("option", ALL), values.sort(inOrder).map((value) => h("option", { value, selected: value === chosen.get(setting) }, value))));
  }

  let offered;
  await watch(`comparison?${query}`, (answer) => {
    comparison = answer;
    const { variants, differing } = comparison;
    if (!figure.isConnected) {
      fill(main,
        h("div.row.apart", h("div.row", h("a.button.small", { href: "#/runs" }, "← Runs"), heading), csvButton(shownRuns)),
        filters, remarks, card("Held-out error by round", figure), card("Final scores", scores), card("Settings that differ", settings));
    }
    filters.hidden = variants.length <= 3 && !chosen.size;
    // Only when the choices change, so that a live update never closes an open list.
    if (offered !== (offered = JSON.stringify(variants.map((one) => one.settings)))) fill(filters, differing.map(filter));
    draw();
  }, { signal });
}

const isSynthetic = ({ runs }) => runs[0].synthetic;

const inOrder = new Intl.Collator("en", { numeric: true }).compare;

/** A single run goes by its name. A mean goes by the settings in which it is unlike most. */
function namer(variants, settings) {
  const isUsual = (one, setting) => 2 * variants.filter((other) => other.settings[setting] === one.settings[setting]).length > variants.length;
  const said = (one, some) => some.map((setting) => `${settingName(setting).toLowerCase()} ${settingValue(one.settings, setting)}`).join(", ");
  return (one) => {
    if (one.runs.length === 1) return one.runs[0].name;
    return said(one, settings.filter((setting) => !isUsual(one, setting))) || said(one, settings) || said(one, Object.keys(one.settings));
  };
}

const signed = (share) => `${share < 0 ? "" : "+"}${number(100 * share, 1)}`;

function gap({ behind_best: behind }) {
  if (!behind?.share) return behind ? "best" : "–";
  return [`${signed(behind.share)}%`, behind.interval && h("small", ` (${behind.interval.map(signed).join(" to ")})`)];
}

/** A ranked table for each set of test photos, and one for the runs that have no final score. */
function scoresTables(variants, name) {
  const averaged = variants.some((one) => one.runs.length > 1);
  const state = ({ runs, averaged }) =>
    runs.length > 1 ? `mean of ${averaged} of ${runs.length}` : [stageBadge(runs[0]), " ", syntheticBadge(runs[0])];
  const [rmse, ...others] = scoreColumns((one) => one.final, averaged ? 2 : 1);
  const columns = (rows) => [
    name, rmse,
    rows.some((one) => one.behind_best) && ["Gap", gap],
    ["On the way", (one) => number(one.mean_rmse, averaged ? 2 : 1)],
    ...others,
    rows.some((one) => one.before_change) && ["RMSE before the change", (one) => number(one.before_change?.rmse, 1)],
    ["State", state],
  ].filter(Boolean);
  const sets = [...Map.groupBy(variants.filter((one) => one.final), (one) => one.test_photos_id).values()];
  const unscored = variants.filter((one) => !one.final);
  return [
    sets.map((rows, at) => {
      const title = sets.length > 1 ? `Test photos ${at + 1} of ${sets.length}` : "Final scores";
      const ranked = rows.toSorted((a, b) => a.final.rmse - b.final.rmse);
      return [sets.length > 1 && h("h3", title), table(title, columns(rows), ranked, { marked: (one) => rows.length > 1 && one.final.rmse === ranked[0].final.rmse })];
    }),
    unscored.length > 0 && [h("h3", "No final score"), table("No final score", [name, ["State", state]], unscored)],
    note("Errors are in µg/m³. The lowest RMSE of a table is in bold. The gap is to the best on the same photos, even if you have filtered that one out.",
      " On the way is the curve’s mean, since the change if there is one; the curve leaves out refused photos and devices’ own tuning.",
      averaged && " Each row is a mean over the seeds and cities that all have finished, and the gap’s 95% interval follows it."),
  ];
}
