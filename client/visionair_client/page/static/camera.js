// The live camera with a known view's outline over it, so that the same shot is easy to take again.

import { loaded } from "../web/api.js";
import { closer, dialog, h, note } from "../web/ui.js";
import { action } from "./visit.js";

/** `views` are the known ones' ids. Calls taken(file). */
export const sameViewButton = (views, taken) =>
  views.length > 0 && navigator.mediaDevices && h("button.second", { onclick: action(() => aim(views, taken)) }, "Same view again");

async function aim(views, taken) {
  const wanted = { facingMode: "environment", width: { ideal: 1920 }, height: { ideal: 1440 } };
  const stream = await navigator.mediaDevices.getUserMedia({ video: wanted }).catch(() => {
    throw new Error("The browser gave no camera. Allow it for this page, or use “Take a photo”.");
  });
  const video = Object.assign(h("video", { autoplay: true, playsinline: true }), { muted: true, srcObject: stream });
  const outlineOf = (view) => loaded(h("img", { alt: `The outline of view ${view}` }), `outlines/${view}`);
  const finder = h("div.finder", video, outlineOf(views[0]));
  const onchange = ({ target }) => finder.lastChild.replaceWith(outlineOf(target.value));

  async function shoot() {
    if (!video.videoWidth) throw new Error("The camera has not started yet.");
    const canvas = h("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    const jpeg = await new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.95));
    box.close();
    taken(new File([jpeg], "camera.jpg"));
  }

  const box = dialog("Line the view up",
    finder,
    note("Hold the phone as you did before, and bring the skyline onto the yellow line."),
    views.length > 1 && h("select", { onchange, "aria-label": "View" }, views.map((view) => h("option", { value: view }, `View ${view}`))),
    h("div.row.apart.always-in-sight", closer("Cancel"), h("button.primary", { onclick: action(shoot) }, "Take the photo")));
  await box;
  for (const track of stream.getTracks()) track.stop();
}
