// How training is going: the parts that a simulation and a live federation have in common.

import { download } from "/static/web/api.js";
import { chart } from "/static/web/charts.js";
import { count, number, percent } from "/static/web/format.js";
import { action, card, h, note, notice, tile } from "/static/web/ui.js";
import * as plots from "./plots.js";

const TRENDS = { better: "↓ Better by", worse: "↑ Worse by", level: "→ Level", unsteady: "↕ Unsteady" };

export function errorTile(rmse, { trend, error_change, rounds }) {
  const by = ["better", "worse"].includes(trend) ? ` ${percent(Math.abs(error_change))}` : "";
  const words = trend ? `${TRENDS[trend]}${by} over the last ${count(rounds, "round")}` : "Too early for a trend";
  return tile("Held-out error", [number(rmse, 1), h("small", " µg/m³")], words);
}

/** How the error compares with that of `rival`, which has had no rounds. */
export function gainTile(rmse, rivalRmse, rival) {
  if (!rivalRmse || rmse === null) return null;
  const gain = 1 - rmse / rivalRmse;
  const isNone = Math.abs(gain) < 0.005;
  return tile("Rounds’ gain", isNone ? "None" : [percent(Math.abs(gain)), h("small", gain > 0 ? " better" : " worse")],
    `Against ${number(rivalRmse, 1)} µg/m³ ${rival}`);
}

export const worseThanTheMean = (rmse, meanRmse) =>
  meanRmse != null && rmse > meanRmse && notice("warn",
    `This model’s error, ${number(rmse, 1)} µg/m³, is above that of always answering the mean, ${number(meanRmse, 1)}.`);

export const answeredTile = ({ recent }) =>
  tile("Devices answering", percent(recent.asked ? recent.answered / recent.asked : null),
    recent.rounds ? `Last ${count(recent.rounds, "round")}; ${count(recent.rejected, "update")} rejected` : "None asked yet");

/** Two elements, and draw(detail) to bring them up to date. */
export function trainingCharts() {
  const figures = { learning: chart(320), replies: chart(200), steps: chart(200) };
  const caption = note();
  return {
    curve: card("Held-out error by round", figures.learning, caption),
    health: h("div.columns",
      card("Devices in each round", figures.replies),
      card("Size of the aggregate update", figures.steps)),
    draw(detail, remark) {
      const size = detail.curve.rounds_per_point;
      caption.textContent = `Lower is better. ${size > 1 ? `Each point is the mean of ${size} rounds. ` : ""}${remark}`;
      for (const [name, figure] of Object.entries(figures)) figure.draw(() => plots[name](detail));
    },
  };
}

export const csvButton = (query) =>
  h("button.small", { onclick: action(() => download(`comparison.csv?${query()}`, "runs.csv")) }, "Download CSV");

export function checkpointButton(runId, round) {
  const onclick = action(() => download(`runs/${runId}/checkpoints/${round}`, `round-${round}.safetensors`));
  return h("button.small", { onclick, "aria-label": `Download round ${round}` }, "Download");
}
