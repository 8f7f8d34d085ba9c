// The dialog of a kept photo: what the library knows of it, and the form that corrects that.

import { api, loaded } from "../web/api.js";
import { count } from "../web/format.js";
import { closer, dialog, fill, h, note, notice, toast } from "../web/ui.js";
import { forget } from "./deleting.js";
import { descriptionFacts, labelText, usesSavedPlace } from "./description.js";
import { detailFields, editsIn, elsewhereTick, readingField, spelled, tick } from "./fields.js";
import { action, dropAnswer, latest, outdateAnswer } from "./visit.js";

export const CAMERA_FAULTS = {
  frozen: "Frozen",
  moved: "Moved",
  dirty: "Lens veiled",
  replaced: "Replaced",
  down: "Down",
};

/** Most of a camera's older frames keep their measurements and no picture. */
export const picture = ({ id, has_picture }, alt) =>
  has_picture ? loaded(h("img", { alt }), `photos/${id}/picture`) : h("span.lost", "No picture kept");

export async function trust(which) {
  const { photos } = await api("trust", { method: "POST", json: which });
  outdateAnswer();
  toast(`Trusted ${count(photos, "reading")}.`);
}

export async function openPhoto(photo, reload, signal) {
  const description = await api(`photos/${photo.id}`, { signal });
  const { kept } = description;
  const isOwn = kept.label_origin === "typed";
  const trouble = h("div.stack", { role: "alert" });

  // A failure is told in the dialog, which stays open with all that was typed.
  const changing = (change) => action(async () => {
    trouble.replaceChildren();
    try {
      if ((await change()) === false) return;
    } catch (error) {
      if (!trouble.isConnected) throw error;
      return fill(trouble, notice("bad", error.message)).scrollIntoView({ block: "nearest" });
    }
    if (latest.shown?.answer.kept?.id === photo.id) dropAnswer();
    outdateAnswer();
    box.close();
    await reload();
  });

  async function save() {
    const { pm25 = form.unwanted?.checked ? null : undefined, ...edits } = editsIn(form);
    await api(`photos/${photo.id}`, { method: "PATCH", json: { ...spelled(edits), pm25 } });
    toast(pm25 === null ? "Saved. This photo now has no reading." : "Saved.");
  }

  const fields = h("details",
    h("summary", "Correct the time, place or weather"),
    h("div.stack",
      detailFields(description, usesSavedPlace(description) && elsewhereTick(false)),
      note("Empty a field to take back what you typed. Another time or place drops what was fetched or looked up for the old one.")));
  const form = h("form.stack", { onsubmit: changing(save) },
    fields,
    kept.label !== null && !isOwn && [h("p", `It is labelled ${labelText(kept)}.`), tick("unwanted", false, "Do not use that reading")],
    kept.doubt && notice("warn", `This reading is left out: ${kept.doubt}. `,
      h("button.small", { type: "button", onclick: changing(() => trust({ ids: [photo.id] })) }, "It is right: use it")),
    h("div.row", readingField({ value: isOwn ? kept.label : null }), h("button.primary", "Save")));
  // A browser cannot point at a wrong value that is folded away.
  form.addEventListener("invalid", ({ target }) => (fields.open ||= fields.contains(target)), true);

  const box = dialog(kept.name,
    h("figure.photo", picture(photo, "")),
    photo.verdict
      ? h("p", h("b", `${photo.verdict.headline}. `), photo.verdict.details.join(" "))
      : h("p", h("b", "No estimate. "), `${photo.refused}.`),
    kept.health !== "ok" && notice("warn", `Camera fault: ${CAMERA_FAULTS[kept.health].toLowerCase()}. This photo neither calibrates nor trains.`),
    descriptionFacts(description),
    form,
    trouble,
    h("div.row.apart.always-in-sight", h("button.danger", { onclick: changing(() => forget({ ids: [photo.id] }, "this photo")) }, "Delete"), closer("Close")));
}
