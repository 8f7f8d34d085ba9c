// How training is going: the parts that a simulation and a live federation have in common.

import { download } from "/static/web/api.js";
import { chart } from "/static/web/charts.js";
import { count, number, percent } from "/static/web/format.js";
import { action, card, h, note, tile } from "/static/web/ui.js";
import * as plots from "./plots.js";

const LEVEL_WITHIN = 0.02;

export function errorTile(rmse, recent) {
  const change = recent.error_change;
  const over = `over the last ${count(recent.rounds, "round")}`;
  const trend =
    change === null ? "Too early for a trend"
    : Math.abs(change) < LEVEL_WITHIN ? `→ Level ${over}`
    : Math.abs(change) < recent.error_scatter ? `↕ Unsteady ${over}`
    : `${change < 0 ? "↓ Better" : "↑ Worse"} by ${percent(Math.abs(change))} ${over}`;
  return tile("Held-out error", [number(rmse, 1), h("small", " µg/m³")], trend);
}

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
