// The neighbourhood's page. Every address is relative, so that it works under any path and host.

import { badge, card, h, loading, note, notice, update } from "../web/ui.js";
import { airCard, alertNotice, cameraCard, guidanceCard, summaryTiles } from "./cards.js";
import { historyCharts } from "./history.js";

const TIMEOUT_MS = 10_000;
const CLOCKS_MAY_DIFFER_MS = 10 * 60_000;
const STATUS = {
  live: ["good", "Live"],
  night: ["plain", "Night"],
  blind: ["warn", "Cannot see"],
  down: ["bad", "Camera down"],
  starting: ["busy", "Starting"],
  stale: ["bad", "Not up to date"],
};
const PLAYING = {
  synthetic: "Synthetic: this is a rendered city, played fast. None of it is real air.",
  replay: "A replay of recorded photos, played fast. This is not the air now.",
};

const main = document.querySelector("main");
const [banner, top, tiles] = [h("div.stack"), h("div.columns"), h("dl.tiles")];
// Each is replaced by itself, so that the picture does not flicker with the clock.
const [air, guidance, camera] = [1, 2, 3].map(() => top.appendChild(h("div.stack")));
const charts = historyCharts();
const about = card("About these numbers",
  h("p", "A camera looks at the horizon, and VisionAir estimates PM2.5 from how far the view has faded. ",
    "Each range is a 90% interval: the true value should lie in it nine times in ten."),
  h("p", "The NowCast is a mean of the last 12 hours, in which the latest count most, the more so the faster the air changes."),
  note("A camera sees only by day, so a day’s range also allows for the hours that it missed. ",
    "This is no regulatory instrument. Where there are official readings, go by them."),
  h("p", h("a", { href: "estimates.csv" }, "Download the history (CSV)"), " · ", h("a", { href: "api/now" }, "The air now (JSON)")));

// Ages are by the web server's clock, since a reader's may be wrong.
let serverAheadMs = 0;

/** A copy on a web host goes on being served after its monitor has stopped, so it expires here too. */
function withAge(now, isAnswering) {
  const lateMs = now.playing ? 0 : Date.now() + serverAheadMs - new Date(now.updated_at);
  const ageMs = now.last && new Date(now.updated_at) - new Date(now.last.time) + Math.max(lateMs, 0);
  const last = now.last && { ...now.last, age_s: ageMs / 1000 };
  const validMs = new Date(now.valid_until) - new Date(now.updated_at);
  if (isAnswering && -CLOCKS_MAY_DIFFER_MS < lateMs && lateMs <= validMs) return { ...now, last };
  const details = ["The monitor has stopped reporting, or cannot be reached. Go by official readings."];
  return { status: "stale", headline: "This is not up to date", details, last, sight: now.sight, alert_above: now.alert_above };
}

async function fetched() {
  try {
    const answer = await fetch("page.json", { cache: "no-cache", signal: AbortSignal.timeout(TIMEOUT_MS) });
    const page = await answer.json();
    if (!page.now) return null;
    serverAheadMs = Date.parse(answer.headers.get("Date")) + 1000 * answer.headers.get("Age") - Date.now() || 0;
    return page;
  } catch {
    return null;
  }
}

function show(page, isAnswering) {
  const now = withAge(page.now, isAnswering);
  if (!top.isConnected) main.replaceChildren(banner, top, tiles, charts, about);
  document.title = document.querySelector(".brand b").textContent = page.name;
  const [tone, status] = STATUS[now.status];
  update(document.getElementById("status"), now.playing ? badge("busy", now.playing === "replay" ? "Replay" : "Synthetic") : badge(tone, status));
  update(banner, [now.playing && notice("busy", PLAYING[now.playing]), alertNotice(now)]);
  update(air, airCard(now, page.scale));
  update(guidance, guidanceCard(now, page.scale));
  update(tiles, summaryTiles(now));
  update(camera, cameraCard(now, page));
}

async function follow() {
  main.replaceChildren(loading());
  let page, drawn, wake;
  let isAnswering = true;
  // A tab that comes back must not show the air of when it was left.
  document.addEventListener("visibilitychange", () => {
    if (page) show(page, isAnswering);
    wake?.();
  });
  for (;;) {
    if (!document.hidden || !page) {
      const latest = await fetched();
      [page, isAnswering] = [latest ?? page, Boolean(latest)];
      update(document.getElementById("offline"), isAnswering ? "" : "The monitor is not answering. Trying again.");
      if (page) show(page, isAnswering);
      const text = JSON.stringify(page);
      if (page && text !== drawn) charts.draw(page);
      drawn = text;
    }
    const isSettled = isAnswering && !page.now.playing && page.now.status !== "starting";
    await new Promise((resolve) => setTimeout((wake = resolve), isSettled ? 10_000 : 1000));
  }
}

follow();
