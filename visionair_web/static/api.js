// Talking to the page's own server.

import { authorisation } from "./token.js";

const UNREACHABLE = "VisionAir is not answering. Check that it is still running.";
const POLL_MS = 10_000;
const READ_MS = 120_000;
// Anything else may estimate, train, or wait for a weather service.
const WORK_MS = 300_000;
const SLOWEST_UPLOAD_BYTES_PER_MS = 50;
// A phone's worker answers one request at a time, so even a poll may wait for a long job.
const STAND_IN_MS = 900_000;

class Unreachable extends Error {}

let send = (...request) => fetch(...request);
let leastTimeoutMs = 0;

/** For a page whose API is answered by something else than a server. It works as fetch does. */
export function answerWith(standIn) {
  send = standIn;
  leastTimeoutMs = STAND_IN_MS;
}

async function request(path, { method = "GET", json, body, query, signal, timeoutMs, as = "text" } = {}) {
  signal?.throwIfAborted();
  const given = Object.entries(query ?? {}).filter(([, value]) => (value ?? "") !== "");
  const url = `api/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
  const headers = { ...authorisation(), ...(json && { "Content-Type": "application/json" }) };
  timeoutMs ??= method === "GET" ? READ_MS : WORK_MS + (body?.size ?? 0) / SLOWEST_UPLOAD_BYTES_PER_MS;
  const asking = new AbortController();
  const giveUp = () => asking.abort();
  const timer = setTimeout(giveUp, Math.max(timeoutMs, leastTimeoutMs));
  signal?.addEventListener("abort", giveUp);
  let response, content;
  try {
    response = await send(url, { method, headers, signal: asking.signal, body: body ?? JSON.stringify(json) });
    content = await response[response.ok ? as : "text"]();
  } catch (error) {
    throw signal?.aborted ? error : new Unreachable(UNREACHABLE);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", giveUp);
  }
  if (response.ok) return content;
  const explained = response.headers.get("Content-Type") === "application/json";
  throw new Error(explained ? JSON.parse(content).detail : "VisionAir hit a fault; see its terminal.");
}

/** Shows the picture at /api/PATH in an image, once that is in sight. */
export function loaded(image, path) {
  const watching = new IntersectionObserver(async (changes) => {
    if (!changes.at(-1).isIntersecting) return;
    watching.disconnect();
    const picture = await request(path, { as: "blob" }).catch(() => null);
    if (!picture) return;
    image.onload = () => URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(picture);
  });
  watching.observe(image);
  return image;
}

/** Saves the answer of /api/PATH as a file. */
export async function download(path, name) {
  const href = URL.createObjectURL(await request(path, { as: "blob" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The answer of /api/PATH. Throws an Error whose message is meant for the user. */
export async function api(path, options) {
  return JSON.parse((await request(path, options)) || "null");
}

/**
 * Calls render(answer) now, and again whenever the answer changes, until the signal aborts.
 * `lost` is called when no answer can be had, and render again when one can.
 * Resolves, after the first render, to a function that asks again at once.
 */
export async function watch(path, render, { signal, query, everyMs = 1000, lost }) {
  const banner = document.getElementById("offline");
  let shown;
  let asked = 0;
  let timeoutMs;

  async function ask() {
    const turn = ++asked;
    const text = await request(path, { signal, query, timeoutMs });
    if (turn !== asked || text === shown || signal.aborted) return;
    shown = text;
    render(JSON.parse(text));
  }

  async function askAgain() {
    let trouble = "";
    try {
      await ask();
    } catch (error) {
      const cause = error instanceof Unreachable ? "VisionAir is not answering" : error.message.replace(/\.$/, "");
      if (!signal.aborted) trouble = `Not up to date: ${cause}. Trying again.`;
      if (lost && shown && !signal.aborted) {
        shown = null;
        lost();
      }
    }
    if (banner.textContent !== trouble) banner.textContent = trouble;
  }

  const started = performance.now();
  await ask();
  // Or an answer that is always slow would never come again.
  timeoutMs = POLL_MS + 2 * (performance.now() - started);
  signal.addEventListener("abort", () => banner.replaceChildren());
  (async () => {
    while (!signal.aborted) {
      await new Promise((wake) => setTimeout(wake, everyMs));
      if (!document.hidden && !signal.aborted) await askAgain();
    }
  })();
  return askAgain;
}
