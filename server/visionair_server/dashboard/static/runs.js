// The Runs tab: #/runs lists them, #/runs/ID shows one, #/runs/compare/ID/ID several,
// and #/runs/folder/NAME all in a folder.

import { watch } from "/static/web/api.js";
import { loadPlotly } from "/static/web/charts.js";
import { count, number } from "/static/web/format.js";
import { command, empty, fill, h, note, update, when } from "/static/web/ui.js";
import { showComparison } from "./compare.js";
import { breakable, folderOf, runsQuery, stageBadge, syntheticBadge } from "./labels.js";
import { showRun } from "./run.js";

const ticked = new Set();

export function show(main, { parts: [first, ...rest], signal }) {
  // Early, since every view here leads to a chart. If it fails, the charts say so.
  loadPlotly().catch(() => {});
  if (first === "compare") return showComparison(main, runsQuery(rest), signal);
  if (first === "folder") return showComparison(main, new URLSearchParams({ folder: decodeURIComponent(rest[0]) || "." }), signal);
  return first ? showRun(main, first, signal) : showList(main, signal);
}

async function showList(main, signal) {
  const list = h("ul.runs");
  const rows = new Map();
  const where = note();
  let ids = [];
  const chosen = () => ids.filter((id) => ticked.has(id));
  const compare = h("button.primary", { onclick: () => (location.hash = `#/runs/compare/${chosen().join("/")}`) });
  const folders = h("div.row");
  const listed = [h("div.row.apart", h("div", h("h1", "Runs"), where), compare), folders, h("section.card", list)];

  function recount() {
    compare.disabled = chosen().length < 2;
    compare.textContent = compare.disabled ? "Tick two to compare" : `Compare ${chosen().length} runs`;
  }

  // A row's checkbox and link are made once, so that a live update never swallows a click.
  function newRow({ id, name }) {
    const onchange = ({ target }) => {
      if (target.checked) ticked.add(id);
      else ticked.delete(id);
      recount();
    };
    return h("li",
      h("label.check", h("input", { type: "checkbox", checked: ticked.has(id), onchange, "aria-label": `Compare ${name}` })),
      h("a", { href: `#/runs/${id}` }, breakable(name)),
      h("div.about"));
  }

  await watch("runs", ({ folder, runs }) => {
    if (!runs.length) return fill(main, h("section.card", nothingYet(folder)));
    if (!list.isConnected) fill(main, listed);
    where.textContent = `${count(runs.length, "run")} in ${folder}`;
    const inFolders = [...Map.groupBy(runs, folderOf)].filter(([, inside]) => inside.length > 2);
    folders.hidden = !inFolders.length;
    update(folders, inFolders.map(([name, inside]) =>
      h("a.button", { href: `#/runs/folder/${name === "." ? "" : encodeURIComponent(name)}` }, `Compare all ${number(inside.length)} runs`, name !== "." && ` in ${name}`)));
    // Runs are named by their time unless told otherwise, so this puts the newest first.
    runs.reverse();
    for (const run of runs) {
      if (!rows.has(run.id)) rows.set(run.id, newRow(run));
      update(rows.get(run.id).lastChild, about(run));
    }
    const latest = runs.map((run) => run.id);
    if (latest.join() !== ids.join()) fill(list, latest.map((id) => rows.get(id)));
    ids = latest;
    recount();
  }, { signal });
}

const nothingYet = (folder) =>
  empty("No runs yet",
    h("p", `Watching ${folder}. Start a simulation, and it appears here as it trains.`),
    command("visionair simulate"));

function about(run) {
  const [strategy, devices] = [run.settings.strategy, run.devices ?? run.settings.devices];
  const budget = run.settings.epsilon && `ε = ${run.settings.epsilon}`;
  const rmse = run.final?.rmse ?? run.rmse;
  const badges = h("div.row.badges", stageBadge(run), syntheticBadge(run));
  if (run.problem) return [h("p.note.what", run.problem), badges];
  return [
    h("p.note.what", [strategy, devices && count(devices, "device"), budget].filter(Boolean).map((text) => `${text} · `), when(run.updated_at)),
    badges,
    h("div.done", h("progress", { value: run.round, max: run.rounds ?? 1, "aria-label": "Rounds done" }), note(`${number(run.round)} of ${number(run.rounds)} rounds`)),
    h("div.score", h("b", number(rmse, 1)), note(run.final ? "final RMSE" : "RMSE so far")),
  ];
}
