// Starts the phone app: downloads it once, lets one tab in, and has a worker answer the page's API.

import { answerWith, api } from "./static/web/api.js";
import { empty, failure, h, loading } from "./static/web/ui.js";

const main = document.querySelector("main");
const next = (target, kind) => new Promise((done) => target.addEventListener(kind, done, { once: true }));

async function installed() {
  const { serviceWorker } = navigator;
  if (!serviceWorker || !navigator.locks) throw new Error("This app needs an https address, and a recent browser that is not in private mode.");
  const registering = serviceWorker.register("service-worker.js");
  if (await serviceWorker.getRegistration().then((found) => found?.active && found.scope === new URL(".", location).href)) return registering.catch(() => {});
  const [bar, told] = [h("progress", { "aria-label": "Download" }), h("p")];
  main.replaceChildren(empty("Downloading VisionAir", bar, told, h("p", "This happens once. After that it works offline.")));
  serviceWorker.onmessage = ({ data: { done, total } }) => {
    Object.assign(bar, { value: done, max: total });
    told.textContent = `${Math.round((100 * done) / total)}%`;
  };
  const registration = await registering;
  const worker = registration.installing ?? registration.waiting ?? registration.active;
  while (!["activated", "redundant"].includes(worker.state)) await next(worker, "statechange");
  if (worker.state === "redundant") throw new Error("The download broke off, or this phone has too little room for it.");
}

// Each tab would work on its own copy of the library, and overwrite the other's.
const onlyTab = () =>
  new Promise((granted) => {
    const waiting = setTimeout(() => main.replaceChildren(empty("VisionAir is open in another tab", h("p", "Close that one, and this one will start."))), 500);
    navigator.locks.request(`visionair ${new URL(".", location).pathname}`, () => {
      clearTimeout(waiting);
      granted();
      return new Promise(() => {});
    });
  });

/** Resolves to a function that works as fetch does. */
async function device() {
  const worker = new Worker("worker.js", { type: "module" });
  // A page that the browser keeps for its Back button must let go of the storage, and start afresh.
  addEventListener("pagehide", () => worker.terminate());
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  const started = await Promise.race([next(worker, "message"), next(worker, "error")]);
  if (started.data !== "ready") throw new Error(`VisionAir could not start here: ${started.data ?? started.message ?? "its files did not load"}`);
  return (url, { method, headers, body, signal }) =>
    new Promise((done, fail) => {
      const { port1, port2 } = new MessageChannel();
      signal?.throwIfAborted();
      signal?.addEventListener("abort", () => fail(signal.reason));
      port1.onmessage = ({ data: [status, type, content] }) => done(new Response(content.length ? content : null, { status, headers: { "Content-Type": type } }));
      worker.postMessage({ method, url, type: headers["Content-Type"] ?? body?.type ?? "", body: new Blob(body ? [body] : []) }, [port2]);
    });
}

async function callIn() {
  if ((await api("network")).is_due_to_call_in) await api("network/call-in", { method: "POST" });
}

// A short absence is a trip to the camera, and calling in then would tell the moment of the photo.
const AWAY_MS = 15 * 60_000;
let hiddenAt = Date.now();

function onVisibility() {
  if (document.hidden) hiddenAt = Date.now();
  else if (Date.now() - hiddenAt > AWAY_MS) callIn();
}

try {
  await installed();
  await onlyTab();
  main.replaceChildren(loading("Starting…"));
  answerWith(await device());
  navigator.storage?.persist?.();
  await import("./static/web/shell.js");
  // After the first tab has had its answers.
  setTimeout(callIn, 1000);
  document.addEventListener("visibilitychange", onVisibility);
} catch (error) {
  main.replaceChildren(failure(error, () => location.reload()));
}
