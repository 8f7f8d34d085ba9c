// One simulation.

import { watch } from "/static/web/api.js";
import { chart } from "/static/web/charts.js";
import { capitalised, count, duration, number, percent } from "/static/web/format.js";
import { card, command, facts, fill, h, loading, note, notice, table, tile, update, when } from "/static/web/ui.js";
import { confusion } from "./confusion.js";
import { SYNTHETIC, breakable, quoted, runsQuery, scoreColumns, settingName, settingValue, stageBadge, syntheticBadge } from "./labels.js";
import { againstTruth } from "./plots.js";
import { roundsCard } from "./rounds.js";
import { answeredTile, checkpointButton, csvButton, errorTile, gainTile, trainingCharts, worseThanTheMean } from "./training.js";

export async function showRun(main, id, signal) {
  const [heading, status, scores, matrix, checkpoints, settings] = Array.from({ length: 6 }, () => h("div.stack"));
  const tiles = h("dl.tiles");
  const charts = trainingCharts();
  const scatter = chart(270);
  const finals = h("div.columns", card("Final scores", scores), card("Estimate against truth", scatter), card("AQI category", matrix));
  const body = h("div.stack", tiles, charts.curve, finals, charts.health, await roundsCard(id, signal),
    h("div.columns", card("Checkpoints", checkpoints), h("section.card.settings", h("h2", "Settings"), settings)));

  await watch(`runs/${id}`, (detail) => {
    const { summary, results } = detail;
    if (!body.isConnected) fill(main, heading, status, body);
    update(heading, title(summary));
    update(status, statusOf(detail));
    body.hidden = !detail.latest;
    finals.hidden = !results;
    if (body.hidden) return;
    update(tiles, tilesOf(detail));
    charts.draw(detail, results
      ? "The curve leaves out refused photos and devices’ own tuning; the final score and the baselines count both."
      : "The curve leaves out refused photos, which the baselines count. Any other baselines join when the run finishes.");
    if (results) {
      update(scores, scoresOf(results));
      scatter.draw(() => againstTruth(results.estimates));
      update(matrix, confusion(results.confusion));
    }
    const columns = [["After round", (round) => number(round)], ["Model file", (round) => checkpointButton(id, round)]];
    update(checkpoints, h("div.tall", table("Checkpoints", columns, detail.checkpoints.filter(Boolean).reverse())));
    update(settings, settingsOf(summary));
  }, { signal });
}

const title = (summary) =>
  h("div.row.apart",
    h("div.row", h("a.button.small", { href: "#/runs" }, "← Runs"), h("h1", breakable(summary.name)), stageBadge(summary), syntheticBadge(summary)),
    summary.round > 0 && csvButton(() => runsQuery([summary.id])));

function statusOf({ summary, folder, baselines }) {
  const { stage, problem, resumable, own_code, updated_at, synthetic, protocol, final } = summary;
  const carryOn = resumable && (own_code.length
    ? [` Your own ${own_code.join(" and ")} is not stored with it. To carry on, repeat the call that started it with `, h("code", "resume=True"), ", or the command with:",
      command(`--resume --out ${quoted(folder)}`)]
    : [" To carry on:", command(`visionair simulate --resume --out ${quoted(folder)}`)]);
  return [
    stage === "unreadable" && notice("bad", problem),
    stage === "preparing" && h("section.card", loading("Preparing the photos. The curve appears with the first round.")),
    stage === "waiting" && notice("plain", "This run waits for its turn in a sweep."),
    stage === "stalled" && notice("warn", "This run’s process is still there, but its last round ended ", when(updated_at), "."),
    stage === "stopped" && notice("warn", "This run is unfinished, and no process is working on it. It last wrote ", when(updated_at), ".",
      carryOn || " It cannot be resumed, so start a new run."),
    stage === "failed" && notice("bad", `This run failed: ${problem}.`, carryOn),
    final && worseThanTheMean(final.rmse, baselines["the mean"]?.rmse),
    (protocol || synthetic) && note(protocol && `Protocol: ${protocol}. `, synthetic && SYNTHETIC),
  ];
}

/** Those that had a bearing on the run. */
function settingsOf({ settings, devices }) {
  const total = settings.devices ?? devices;
  const shown = { ...settings, devices: total, per_round: Math.min(settings.per_round, total ?? Infinity) };
  const idle = {
    delta: settings.epsilon === null || settings.deployed,
    secure: settings.deployed,
    private: true,  // Only a real server sets it.
    change_after: !settings.change_after,
  };
  return facts(Object.keys(shown).map((name) => !idle[name] && [settingName(name), settingValue(shown, name)]));
}

function tilesOf(detail) {
  const { summary, recent, results, latest } = detail;
  const { round, rounds, stage, final } = summary;
  const left = stage === "training" && `About ${duration((rounds - round) * recent.median_seconds)} to go`;
  const weather = results?.scores["weather alone"]?.rmse;
  const spent = latest.epsilon ?? results?.epsilon_spent;
  const gain = weather && 1 - final.rmse / weather;
  return [
    final
      ? tile("Final error", [number(final.rmse, 1), h("small", " µg/m³")],
        weather ? `${percent(Math.abs(gain))} ${gain > 0 ? "below" : "above"} weather alone` : "RMSE on held-out days")
      : errorTile(summary.rmse, recent),
    final && gainTile(final.rmse, results.scores["no rounds"]?.rmse, "with no rounds"),
    tile("Round", [number(round), h("small", ` of ${number(rounds)}`)], left || `${duration(recent.median_seconds)} for one that trains`),
    answeredTile(detail),
    final && tile("Interval coverage", percent(final.coverage), "90% is promised"),
    Boolean(spent) && tile("Privacy spent", [`ε ${number(spent, 2)}`, h("small", ` of ${summary.settings.epsilon}`)],
      `${latest.epsilon ? "For the run" : "By the device that spent most"}, at δ ${summary.settings.delta}`),
  ];
}

const scoresOf = ({ scores, test_photos, refused_photos, training_photos, devices, devices_reusing, before_change }) => [
  table("Final scores", [["Method", ([name]) => h("span.name", capitalised(name))], ...scoreColumns(([, found]) => found)],
    Object.entries({ ...(before_change && { "before the change": before_change }), ...scores }), { marked: ([name]) => name === "federated" }),
  note(`On ${count(test_photos, "photo")} of held-out days`,
    refused_photos > 0 && ` (${refused_photos} refused, and scored by weather alone)`,
    `, in µg/m³. ${count(devices, "device")} trained on ${count(training_photos, "photo")}.`,
    devices_reusing > 0 && ` ${number(devices_reusing)} of them reuse the photos of the rest.`),
  "no rounds" in scores && note("“No rounds” is the starting model, with only each device’s own tuning and calibration. Its gap to “Federated” is what the rounds add."),
];
