// Changes two libraries in site/, where they offer no option for what the app needs.

import { readFileSync, writeFileSync } from "node:fs";
import { runInNewContext } from "node:vm";

function replacedOnce(text, old, replacement) {
  const parts = text.split(old);
  if (parts.length !== 2) throw new Error(`this version has ${parts.length - 1} of ${old.slice(0, 50)}`);
  return parts.join(replacement);
}

// MozJPEG gives up faint detail for a smaller file, and faint detail is what haze is measured by. With
// the profile JCP_FASTEST, in place of JCP_MAX_COMPRESSION, it writes the same bytes as a computer's libjpeg-turbo.
// These are the instructions that store the profile: i32.const, its number in jpeglib.h, and i32.store.
const [smallest, plain] = ["41 adf5a0e805 36", "41 b4b9a9d702 36"].map((hex) => Buffer.from(hex.replaceAll(" ", ""), "hex").toString("latin1"));
writeFileSync("site/mozjpeg_enc.wasm", replacedOnce(readFileSync("site/mozjpeg_enc.wasm", "latin1"), smallest, plain), "latin1");

// OpenCV.js carries its WebAssembly in a string. As a file it is smaller, and starts sooner in less memory.
const script = readFileSync("site/opencv.js", "utf8");
const embedded = script.slice(script.indexOf("binaryDecode('"), script.indexOf("}function getBinarySync"));
writeFileSync("site/opencv.wasm", runInNewContext(embedded, { binaryDecode: (text) => Buffer.from(text.replaceAll(/[^\0-\xff]/g, "\0"), "latin1") }));
const fetching = replacedOnce(script, embedded, 'fetch("opencv.wasm")');
writeFileSync("site/opencv.js", replacedOnce(fetching, "WebAssembly.instantiate(", "WebAssembly.instantiateStreaming("));
