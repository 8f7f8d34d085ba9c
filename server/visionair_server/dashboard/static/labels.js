// Words and small parts that the list, a run and a comparison share.

import { capitalised, number, percent } from "/static/web/format.js";
import { badge, h } from "/static/web/ui.js";

const TONES = { finished: "good", waiting: "plain", stalled: "warn", stopped: "warn", failed: "bad", unreadable: "bad" };

export const stageBadge = ({ stage }) => badge(TONES[stage] ?? "busy", capitalised(stage));

export const syntheticBadge = ({ synthetic }) => synthetic && badge("plain", "Synthetic");

export const SYNTHETIC = "Synthetic figures come from the rendered city, and say nothing about accuracy on real photos.";

/** Table columns for the scores that scoresOf(row) gives. */
export const scoreColumns = (scoresOf, digits = 1) => [
  ["RMSE", (row) => number(scoresOf(row)?.rmse, digits)],
  ["MAE", (row) => number(scoresOf(row)?.mae, 1)],
  ["R²", (row) => number(scoresOf(row)?.r2, 2)],
  ["Coverage", (row) => percent(scoresOf(row)?.coverage)],
];

export const settingName = (name) => capitalised(name.replace(/_s$/, ", s").replaceAll("_", " "));

const UNSET = { devices: "automatic", epsilon: "none", model: "untrained" };

export function settingValue(settings, name) {
  const value = settings[name];
  return typeof value === "boolean" ? (value ? "yes" : "no") : String(value ?? UNSET[name] ?? "–");
}

/** A name that may wrap after its punctuation, as in "sweep/seed=1,epochs=5". */
export const breakable = (name) => name.split(/(?<=[/,_])/).map((part) => [part, h("wbr")]);

/** A path as a shell reads it. */
export const quoted = (path) => (/^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`);

export const runsQuery = (ids) => new URLSearchParams(ids.map((id) => ["run", id]));

/** The folder that holds a run, as the API names it. */
export const folderOf = ({ name }) => name.split("/").slice(0, -1).join("/") || ".";
