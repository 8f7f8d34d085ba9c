// Runs the device's Python, keeps its folder in the browser's storage, and lends it what the browser has.

import "./opencv.js";
import { openCvCaller } from "./opencv-calls.js";
import { loadPyodide } from "./pyodide.mjs";
import { jpegDecoder, jpegEncoder, p256, zoneAt } from "./vendor.js";

// Its name is also that of the database. Two apps on one host have a library each.
const HOME = `/visionair${new URL(".", location).pathname.replaceAll("/", "-")}`;
// Of how the folder lies in the browser's storage. Its files have their own. See tests/phone/stored/.
const STORAGE_VERSION = 1;
// As libjpeg writes it, with the full colour.
const PLAIN_JPEG = {
  baseline: true, arithmetic: false, progressive: false, optimize_coding: false, smoothing: 0, color_space: 3, quant_table: 0,
  trellis_multipass: false, trellis_opt_zero: false, trellis_opt_table: false, trellis_loops: 1,
  auto_subsample: false, chroma_subsample: 1, separate_chroma_quality: false, chroma_quality: 0,
};

const fetchBytes = async (name) => new Uint8Array(await (await fetch(name)).arrayBuffer());

async function decodePhoto(content, longestSide) {
  const whole = await createImageBitmap(new Blob([content]));
  const scale = Math.min(1, longestSide / Math.max(whole.width, whole.height));
  const [width, height] = [whole.width, whole.height].map((side) => Math.max(1, Math.round(side * scale)));
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true, alpha: false });
  context.imageSmoothingQuality = "high";
  context.drawImage(whole, 0, 0, width, height);
  whole.close();
  return context.getImageData(0, 0, width, height);
}

/** An archive is a line of JSON with each file's name and size, and then the files. They are not copied. */
function unpack({ FS }, archive, folder) {
  let at = archive.indexOf(10) + 1;
  for (const [name, size] of JSON.parse(new TextDecoder().decode(archive.subarray(0, at)))) {
    const path = `${folder}/${name}`;
    FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    FS.writeFile(path, archive.subarray(at, (at += size)), { canOwn: true });
  }
}

/** An older app must not write over what it may misread. */
function checkStorageVersion({ FS }) {
  const path = `${HOME}/storage-version`;
  const found = FS.analyzePath(path).exists ? Number(FS.readFile(path, { encoding: "utf8" })) : 0;
  if (found > STORAGE_VERSION) throw new Error("a newer version of the app stored this library. Nothing is lost: ask its host to update the app");
  if (found !== STORAGE_VERSION) FS.writeFile(path, String(STORAGE_VERSION));
}

async function start() {
  const [python, cv, decoder, encoder, ...archives] = await Promise.all([
    loadPyodide({ env: { VISIONAIR_HOME: HOME } }), globalThis.cv, jpegDecoder(), jpegEncoder(), ...["libraries.bin", "visionair.bin"].map(fetchBytes),
  ]);
  const packages = python.runPython("import site; site.getsitepackages()[0]");
  for (const archive of archives) unpack(python, archive, packages);
  python.FS.mkdir(HOME);
  python.FS.mount(python.FS.filesystems.IDBFS, {}, HOME);
  // All files that have changed go in one transaction.
  const sync = (toMemory) => new Promise((done, fail) => python.FS.syncfs(toMemory, (error) => (error ? fail(error) : done())));
  await sync(true);
  checkStorageVersion(python);
  python.registerJsModule("host", {
    p256, zoneAt, decodePhoto,
    store: () => sync(false),
    callOpenCv: openCvCaller(cv),
    decodeJpeg: (content) => decoder.decode(content, false),
    encodeJpeg: (rgba, width, height, quality) => encoder.encode(rgba, width, height, { ...PLAIN_JPEG, quality }),
  });
  return { answer: python.pyimport("visionair_phone.browser.start").start(HOME), sync };
}

const refusal = (status, detail) => [status, "application/json", JSON.stringify({ detail })];

/** A change is confirmed only once it is stored. */
async function respond({ answer, sync }, { method, url, type, body }) {
  const response = await answer(method, url, type, new Uint8Array(await body.arrayBuffer())).catch((error) => {
    console.error(error.message);
    return refusal(500, "VisionAir hit a fault. Close the app, and open it again.");
  });
  try {
    await sync(false);
  } catch {
    await sync(true).catch(() => {});
    return refusal(503, "That could not be stored. Free some room on this phone, and try again.");
  }
  return response;
}

try {
  const device = await start();
  let queue = Promise.resolve();
  onmessage = ({ data, ports: [port] }) => {
    const unreadable = () => refusal(422, "That file cannot be read. Choose it again.");
    queue = queue.then(async () => port.postMessage(await respond(device, data).catch(unreadable)));
  };
  postMessage("ready");
} catch (error) {
  console.error(error.message);
  postMessage(String(error.message).trim().split("\n").at(-1));
}
