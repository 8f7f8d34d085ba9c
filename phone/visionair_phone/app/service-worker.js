// Keeps one whole version of the app, so that it starts offline. A new one takes over once no tab is open.
// The build puts VERSION and FILES, each file's size and digest by its address, in front of this.

const PREFIX = `visionair ${registration.scope} `;
const CACHE = PREFIX + VERSION;
const total = Object.values(FILES).reduce((sum, { size }) => sum + size, 0);

/** An earlier version's copy of a file, if that has not changed. */
async function unchanged(name) {
  const kept = await caches.match(name);
  return kept?.headers.get("ETag") === FILES[name].sha256 ? kept : null;
}

async function install() {
  const [cache, pages] = await Promise.all([caches.open(CACHE), clients.matchAll({ includeUncontrolled: true })]);
  let done = 0;
  async function fetched(name) {
    const response = await fetch(name, { cache: "no-cache" });
    const counting = new TransformStream({
      transform(chunk, output) {
        done += chunk.length;
        for (const page of pages) page.postMessage({ done, total });
        output.enqueue(chunk);
      },
    });
    const content = await new Response(response.body.pipeThrough(counting)).arrayBuffer();
    const digest = [...new Uint8Array(await crypto.subtle.digest("SHA-256", content))].map((byte) => byte.toString(16).padStart(2, "0"));
    if (digest.join("") !== FILES[name].sha256) throw new Error(`${name} is not of this version`);
    return new Response(content, { headers: { "Content-Type": FILES[name].type, ETag: FILES[name].sha256 } });
  }
  // Under its own address, or the browser would not keep the code that it compiles from it.
  await Promise.all(Object.keys(FILES).map(async (name) => cache.put(name, (await unchanged(name)) ?? (await fetched(name)))));
}

async function activate() {
  const earlier = (await caches.keys()).filter((name) => name.startsWith(PREFIX) && name !== CACHE);
  await Promise.all([...earlier.map((name) => caches.delete(name)), clients.claim()]);
}

addEventListener("install", (event) => event.waitUntil(install()));
addEventListener("activate", (event) => event.waitUntil(activate()));
addEventListener("fetch", (event) => {
  const [address] = event.request.url.split(/[?#]/);
  const name = address.startsWith(registration.scope) && (address.slice(registration.scope.length) || "index.html");
  if (Object.hasOwn(FILES, name)) event.respondWith(caches.match(name, { cacheName: CACHE }).then((kept) => kept ?? fetch(event.request)));
});
