// The neighbourhood's page. Every address is relative, so that it works under any path and host.

import { badge, card, h, loading, note, notice, update } from "../web/ui.js";
import { airCard, cameraCard, guidanceCard, summaryTiles } from "./cards.js";
import { historyCharts } from "./history.js";

// A copy on a web host goes on being served after its monitor has stopped.
const OUT_OF_DATE_MS = 30 * 60_000;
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
  note("A camera sees only by day, so a day’s range also allows for the hours that it missed. ",
    "This is no regulatory instrument. Where there are official readings, go by them."),
  h("p", h("a", { href: "estimates.csv" }, "Download the history (CSV)"), " · ", h("a", { href: "api/now" }, "The air now (JSON)")));

function withAge(now) {
  const lateMs = now.playing ? 0 : Date.now() - new Date(now.updated_at);
  const last = now.last && { ...now.last, age_s: now.last.age_s + Math.max(lateMs, 0) / 1000 };
  if (lateMs < OUT_OF_DATE_MS) return { ...now, last };
  const headline = "This page is not up to date";
  return { status: "stale", headline, details: ["The monitor has stopped reporting. Go by official readings."], last, sight: now.sight };
}

function show(page) {
  const now = withAge(page.now);
  if (!top.isConnected) main.replaceChildren(banner, top, tiles, charts, about);
  document.title = document.querySelector(".brand b").textContent = page.name;
  const [tone, status] = STATUS[now.status];
  update(document.getElementById("status"), now.playing ? badge("busy", now.playing === "replay" ? "Replay" : "Synthetic") : badge(tone, status));
  update(banner, now.playing && notice("busy", PLAYING[now.playing]));
  update(air, airCard(now, page.scale));
  update(guidance, guidanceCard(now, page.scale));
  update(tiles, summaryTiles(now));
  update(camera, cameraCard(now, page));
}

async function follow() {
  main.replaceChildren(loading());
  for (let page, shown; ; ) {
    if (!document.hidden || !page) {
      const text = await fetch("page.json", { cache: "no-cache" }).then((answer) => answer.ok && answer.text()).catch(() => null);
      const trouble = !text && page ? "The monitor is not answering. Trying again." : "";
      update(document.getElementById("offline"), trouble);
      if (text) page = JSON.parse(text);
      if (page) show(page);
      if (text && text !== shown) charts.draw(page);
      shown = text;
    }
    const isSettled = page && !page.now.playing && page.now.status !== "starting";
    await new Promise((wake) => setTimeout(wake, isSettled ? 10_000 : 1000));
  }
}

follow();
