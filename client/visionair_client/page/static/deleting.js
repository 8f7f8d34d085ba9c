// Deleting photos, from any tab.

import { api } from "../web/api.js";
import { count } from "../web/format.js";
import { confirmed, toast } from "../web/ui.js";
import { dropAnswer, latest, outdateAnswer } from "./visit.js";

/** Asks first. Resolves to whether the photos were deleted. */
export async function forget(which, what) {
  const consequence =
    "The device’s copies go, with all that it learned from them and the details of every look-up at Open-Meteo. " +
    (which.everything ? "So does the log’s copy of what it sent in rounds. " : "") +
    "Your originals are not touched. Updates that a federation has already averaged cannot be recalled, and its privacy budget stays spent.";
  if (!(await confirmed(`Delete ${what}?`, consequence, "Delete"))) return false;
  const { photos } = await api("forget", { method: "POST", json: which });
  if (which.everything || latest.shown?.answer.kept) dropAnswer();
  outdateAnswer();
  toast(`Deleted ${count(photos, "photo")}.`);
  return true;
}
