// The Federation tab: is the model getting better, and are the devices there?

import { api, watch } from "/static/web/api.js";
import { chart } from "/static/web/charts.js";
import { capitalised, count, number } from "/static/web/format.js";
import { action, badge, card, command, confirmed, fill, h, note, notice, table, tile, toast, update, when } from "/static/web/ui.js";
import { confusion } from "./confusion.js";
import { quoted, runsQuery } from "./labels.js";
import { membersCard } from "./members.js";
import { againstTruth } from "./plots.js";
import { roundsCard } from "./rounds.js";
import { answeredTile, checkpointButton, csvButton, errorTile, gainTile, trainingCharts, worseThanTheMean } from "./training.js";

const RUN = "federation";

const name = (round) => (round ? `round ${number(round)}` : "the start");

export async function show(main, { signal }) {
  const [heading, remarks, matrix, checkpoints] = Array.from({ length: 4 }, () => h("div.stack"));
  const [tiles, outlook] = [h("dl.tiles"), h("ul.outlook")];
  const charts = trainingCharts();
  const members = membersCard(() => refresh());
  const [scatter, scored] = [chart(280), note()];
  const pairs = h("div.columns", card("Estimate against truth", scatter, scored), card("AQI category", matrix));
  const history = h("div.stack", charts.health, await roundsCard(RUN, signal));

  let latest;

  // `server run` serves this page itself, so its end must not leave the page saying "Running".
  function lost() {
    draw({ ...latest, status: { ...latest.status, state: "not answering", running: false, next_round_at: null } });
  }

  function draw(federation) {
    latest = federation;
    const { status, training, validated } = federation;
    if (!tiles.isConnected) {
      fill(main, heading, remarks, tiles, card("What to expect", outlook), charts.curve, h("div.columns", members, card("Checkpoints", checkpoints)), pairs, history);
    }
    update(heading, title(federation));
    update(remarks, remarksOn(federation));
    update(tiles, tilesOf(federation));
    update(outlook, status.outlook.in_words.map((sentence) => h("li", withCode(sentence))));
    members.draw(federation.members, status);
    update(checkpoints, checkpointTable(federation, () => refresh()));
    history.hidden = !training.latest;
    charts.curve.hidden = !validated || !training.latest;
    pairs.hidden = !validated;
    if (validated) {
      scatter.draw(() => againstTruth(validated));
      scored.textContent = `The checkpoint of ${name(validated.round)}, on the ${count(validated.pm25.length, "photo")} of ${validated.table}.`;
      update(matrix, confusion(validated.confusion));
    }
    if (history.hidden) return;
    const baselines = validated ? { "the mean": { rmse: validated.mean_rmse } } : {};
    charts.draw({ ...training, baselines, rollbacks: federation.rollbacks }, `Each round’s own checkpoint, scored on ${validated?.table}.`);
  }

  const refresh = await watch("federation", draw, { signal, lost });
}

const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

const TONES = { running: "good", "not answering": "warn", stopped: "bad" };

const title = ({ status, training }) =>
  h("div.row.apart",
    h("div",
      h("div.row", h("h1", "Federation"), badge(TONES[status.state], capitalised(status.state))),
      note(status.address, status.running && ` · ${capitalised(status.activity)}`)),
    training.latest && csvButton(() => runsQuery([RUN])));

function remarksOn({ status, command: started, validated, training: { latest, folder } }) {
  const trouble = status.state === "not answering"
    ? "The server is not answering. If it has frozen or stopped, end it and start it again"
    : "The server is not running, so devices cannot connect. Start it";
  return [
    !status.running && notice("bad", trouble, started ? " as before:" : ", and add any options that it ran with before:",
      command(started ?? `visionair server run --dir ${quoted(folder)}`)),
    status.warning && notice("warn", `${capitalised(status.warning)}.`),
    validated && worseThanTheMean(validated.rmse, validated.mean_rmse),
    latest?.held_back && notice("warn", `Round ${number(latest.number)} was held back: ${latest.held_back}. Devices keep the model that they have.`),
    latest?.failed_part && notice("warn", `Round ${number(latest.number)} was published only in part: ${latest.failed_part}.`),
    !validated && notice("plain",
      "No errors are shown, because devices report none. To see them, make a table from labelled photos of your own, ",
      "and add ", h("code", "--validation validation.csv"), " to the server’s command:",
      command("visionair dataset features MANIFEST --out validation.csv")),
  ];
}

function tilesOf({ status, training, validated, checkpoints }) {
  // The latest rounds' trend says nothing of an earlier checkpoint.
  const rolledBack = status.published_round !== checkpoints[0].round;
  const { online, enrolled, ready, outlook, next_round_at, epsilon_spent, epsilon_budget, delta, secure, privacy } = status;
  const isKnown = status.state !== "not answering";
  const next = new Date(1000 * next_round_at);
  // By the clock, since "in a minute" would turn into "just now" while the server is busy.
  const nextRound = next <= Date.now() ? "Due" : next.toLocaleTimeString(undefined, { timeStyle: "short" });
  const nextDay = next > Date.now() ? `On ${next.toLocaleDateString(undefined, { month: "short", day: "numeric" })}; ` : "";
  return [
    validated && (rolledBack || !training.latest
      ? tile("Held-out error", [number(validated.rmse, 1), h("small", " µg/m³")], `The checkpoint of ${name(validated.round)}`)
      : errorTile(validated.rmse, training.recent)),
    validated && gainTile(validated.rmse, checkpoints.at(-1).rmse, "at the start"),
    tile("Devices online", [number(isKnown ? online : null), h("small", ` of ${number(enrolled - outlook.calling_in)}`)], isKnown ? `${number(ready)} ready for a round${outlook.calling_in ? `; ${number(outlook.calling_in)} more calling in` : ""}` : "Unknown until the server answers"),
    tile("Next round", next_round_at === null ? "–" : nextRound, `${nextDay}${count(status.rounds, "round")} so far`),
    answeredTile(training),
    epsilon_budget === null
      ? tile("Privacy", secure ? "Private" : "Unmasked",
        secure ? `Each device has its own ε${outlook.open_cameras ? `, except ${count(outlook.open_cameras, "open camera")}` : ""}` : capitalised(privacy))
      : tile("Privacy spent", [`ε ${number(epsilon_spent, 2)}`, h("small", ` of ${epsilon_budget}`)], `For the whole run, at δ ${delta}`),
  ];
}

function checkpointTable({ checkpoints, status, rollbacks, validated }, refresh) {
  async function rollBack(round) {
    const consequence = "That model is published again, and training carries on from it. A device keeps its present model if that one is clearly better on its own labels. " +
      "The open query is withdrawn with its contributions, and privacy that was spent stays spent.";
    if (!(await confirmed(`Roll back to ${name(round)}?`, consequence, "Roll back"))) return;
    await api("federation/rollbacks", { method: "POST", json: { round } });
    toast(`Rolled back to ${name(round)}.`);
    await refresh();
  }
  const inUse = ({ round }) => round === status.published_round;
  const columns = [
    ["Round", ({ round, finished_at }) => [round ? number(round) : "Start", finished_at ? note(when(1000 * finished_at)) : null]],
    validated && ["RMSE", ({ rmse }) => number(rmse, 1)],
    [h("span.unseen", "Actions"), (kept) => [
      inUse(kept)
        ? badge("good", "In use")
        : h("button.small", { onclick: action(() => rollBack(kept.round)), "aria-label": `Roll back to ${name(kept.round)}` }, "Roll back"),
      " ", checkpointButton(RUN, kept.round),
    ]],
  ];
  const last = rollbacks.at(-1);
  return [
    h("div.tall", table("Checkpoints", columns.filter(Boolean), checkpoints, { marked: inUse })),
    last && note(`Last rolled back to ${name(last.to_round)}, `, when(1000 * last.at), "."),
  ];
}
