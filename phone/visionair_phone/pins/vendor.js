// The small libraries, which the build bundles into one module.

export { default as jpegDecoder } from "@jsquash/jpeg/codec/dec/mozjpeg_dec.js";
export { default as jpegEncoder } from "@jsquash/jpeg/codec/enc/mozjpeg_enc.js";
export { p256 } from "@noble/curves/nist.js";
export { default as zoneAt } from "@photostructure/tz-lookup";
