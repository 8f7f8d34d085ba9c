// The table of rounds, newest first, a page at a time.

import { watch } from "/static/web/api.js";
import { bytes, capitalised, duration, number } from "/static/web/format.js";
import { badge, h, note, pager, table, update } from "/static/web/ui.js";

const reasons = (counts) => Object.entries(counts).map(([reason, amount]) => `${amount} ${reason}`).join(", ") || "–";

function outcome({ held_back, failed_part, is_idle }) {
  const why = held_back ?? failed_part;
  if (why) return [badge("warn", held_back ? "Held back" : "Partly published"), h("p.note.why", capitalised(why))];
  return is_idle ? "Nothing due" : "Published";
}

const COLUMNS = [
  ["Round", (round) => number(round.number)],
  ["Outcome", outcome],
  ["Answered", (round) => (round.is_idle ? "–" : `${round.answered} of ${round.asked}`)],
  ["Dropped", (round) => reasons(round.dropped)],
  ["Rejected", (round) => reasons(round.rejected)],
  ["RMSE", (round) => number(round.held_back ? null : round.test_rmse, 1)],
  ["ε spent", (round) => number(round.epsilon, 2)],
  ["Update size", (round) => number(round.step_norm, 3)],
  ["Duration", (round) => duration(round.seconds)],
  ["Sent", (round) => bytes(round.bytes_sent)],
  ["Received", (round) => bytes(round.bytes_received)],
];

export async function roundsCard(runId, signal) {
  const query = {};
  const rows = h("div");
  const pages = pager(query, () => refresh());
  const refresh = await watch(`runs/${runId}/rounds`, ({ rounds, older }) => {
    pages.show(older && rounds.at(-1).number);
    update(rows, rounds.length ? table("Rounds", COLUMNS.filter(([, cell], at) => at < 5 || rounds.some((round) => cell(round) !== "–")), rounds, { numbersFrom: 5 }) : note("No such rounds."));
  }, { signal, query });

  function onchange({ target }) {
    Object.assign(query, { troubled: target.checked, before: null });
    refresh();
  }
  return h("section.card",
    h("div.row.apart", h("h2", "Rounds"), h("label.check", h("input", { type: "checkbox", onchange }), "Only those with trouble")),
    rows, pages);
}
