// What outlasts a visit to one tab, and what must not.

import { action as plainAction } from "../web/ui.js";

/** The Estimate tab's answer, and its request for the next. In memory alone. */
export const latest = { shown: null, pending: null };

/** For when what the answer shows has been changed or deleted. */
export function dropAnswer() {
  latest.pending?.abort();
  latest.shown = null;
}

/** For when the library has changed, so that the photo would get another answer. */
export function outdateAnswer() {
  if (latest.shown) latest.shown.isOutdated = true;
}

/** A request that the user has moved on from has not failed. */
export const action = (work) =>
  plainAction(async (event) => {
    try {
      await work(event);
    } catch (error) {
      if (error.name !== "AbortError") throw error;
    }
  });
