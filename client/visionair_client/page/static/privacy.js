// The Privacy tab: the pause switch, all that has left this device, and all that it holds.

import { api, download, watch } from "../web/api.js";
import { bytes, capitalised, count, moment, number } from "../web/format.js";
import { badge, card, closer, command, dialog, facts, fill, h, note, notice, pager, toast, update } from "../web/ui.js";
import { forget } from "./deleting.js";
import { placeText } from "./description.js";
import { action, dropAnswer } from "./visit.js";

// Green is for a device that the server has heard say that it is ready.
const STATES = {
  ready: ["good", "Taking part"],
  not_ready: ["warn", "Not taking part"],
  unreachable: ["bad", "Cannot reach the server"],
  starting: ["busy", "Connecting"],
  not_running: ["plain", "Not connected"],
};

export async function show(main, { signal }) {
  const [part, told, log, held] = Array.from({ length: 4 }, () => h("div.stack"));
  const { on_phone } = await api("setup", { signal });
  const query = {};
  const pages = pager(query, () => refresh());
  const lost = () => update(part, h("div", badge("plain", "Unknown")));

  const refresh = await watch("privacy", (privacy) => {
    update(part, takingPart(privacy, on_phone, () => refresh()));
    update(told, whatIsTold(privacy.standing));
    update(log, sentList(privacy, signal));
    pages.show(privacy.older && privacy.sent.at(-1).id);
  }, { signal, query, everyMs: 2000, lost });
  const recount = await watch("holdings", (found) => {
    update(held, holdings(found, () => Promise.all([recount(), refresh()])));
  }, { signal, everyMs: 4000 });

  fill(main, h("div.stack.narrow",
    h("h1", "Privacy"),
    h("div.columns", h("div.stack", card("Taking part", part), card("Kept on this device", held)), card("What a federation learns", told)),
    card("What has left this device", log, pages,
      note("Listed: every attempt to send to a federation, and this page’s look-ups at Open-Meteo. Not listed: ",
        on_phone ? "the browser’s requests for the app’s own files." : "requests of other commands, such as those with a fetch option."))));
}

function takingPart({ state, standing: { server, name, privacy, running, activity, paused } }, onPhone, refresh) {
  if (!server) {
    return [
      h("div", badge("plain", "Not in a federation")),
      h("p", "With an invitation, this device can help to train a shared model."),
      onPhone ? h("a.button", { href: "#/phone" }, "Join") : command("visionair join INVITATION"),
    ];
  }
  async function toggle() {
    await api("pause", { method: "PUT", json: { paused: !paused } });
    await refresh();
  }
  return [
    h("div.row.apart",
      paused ? badge("warn", "Paused") : onPhone ? h("a", { href: "#/phone" }, "Calls in when you open it") : badge(...STATES[state]),
      h(paused ? "button.primary" : "button", { onclick: action(toggle) }, paused ? "Resume" : "Pause")),
    facts([["Server", server], ["Known there as", name], privacy && ["It asks for", capitalised(privacy)], running && ["Now", capitalised(activity)]]),
    !running && !onPhone && [note("To connect again:"), command("visionair join")],
    note("While paused, the device sends no update. It still asks for new models, so the server sees when it is online."),
  ];
}

function whatIsTold({ is_open_camera, allows_unmasked, epsilon_spent, epsilon_budget }) {
  const claim = (title, ...text) => h("div", h("h3", title), h("p", text));
  return [
    is_open_camera && notice("warn",
      "This is an open camera, which gives up the protection below. It sends its exact step and its number of photos in every round. " +
      "The server and other members can work out from them where it is and what its readings were. To take that back, start it with:",
      command("visionair join --private-camera")),
    allows_unmasked && notice("warn",
      "You have allowed unmasked updates, which gives up the protection below. A server may then ask for this device’s exact step and its number of photos, " +
      "and can work out from them which station it is near. Those rounds are not counted in the budget. To take that back, start it with:",
      command("visionair join --masked-only")),
    claim("What stays here", "Your photos, and their places, times, weather and readings, are never sent to it."),
    claim("What a private contribution holds",
      "Fewer than 100 numbers that say how this device would change the model, about every two months. They are masked, so that the server reads only a noisy sum, " +
      "or else this device adds all the noise itself. It sends no counts, and contributes with or without readings."),
    claim("What the server still knows", "This device’s name, its IP address, which tells roughly where it is, its hours online or when it calls in, and the rounds that it took part in. A phone calls in when you open the app, which is roughly when you take photos."),
    h("div.budget",
      h("h3", "Privacy budget"),
      h("p", `ε = ${number(epsilon_spent, 2)} of ${epsilon_budget} is spent.`),
      h("progress", { value: epsilon_spent, max: epsilon_budget, "aria-label": "Privacy budget spent" })),
    note("The budget limits what all contributions to all servers can ever tell of your photos. Deleting photos does not reset it. " +
      "Under masks, it holds if the server follows the protocol and at most one helper conspires with it."),
  ];
}

function sentList({ sent, requests, bytes: size }, signal) {
  if (!requests) return h("div", badge("good", "Nothing"));
  const line = (entry) =>
    h("li",
      h("div",
        h("p", capitalised(entry.what)),
        note([
          moment(1000 * entry.last_at), `to ${entry.server}`, entry.round !== null && `round ${number(entry.round)}`,
          entry.size > 0 && bytes(entry.size), entry.times > 1 && `${number(entry.times)} times`,
        ].filter(Boolean).join(" · "))),
      entry.size > 0 && entry.has_content && h("button.small", { onclick: action(() => inspect(entry, signal)), "aria-label": `Inspect request ${entry.id}` }, "Inspect"));
  return [h("p", `${count(requests, "request")}, carrying ${bytes(size)} in all.`), h("ul.sent", sent.map(line))];
}

async function inspect({ id, what, route, size }, signal) {
  const { headers, excerpt, complete } = await api(`sent/${id}`, { signal });
  const lines = [route, ...Object.entries(headers).map((pair) => pair.join(": ")), "", excerpt + (complete ? "" : "…")];
  dialog(capitalised(what),
    h("pre.command.wire", { tabindex: 0 }, lines.join("\n")),
    h("div.row.end", h("button", { onclick: action(() => download(`sent/${id}/body`, `sent-${id}.bin`)) }, `Download all ${bytes(size)}`), closer("Close")));
}

function holdings({ photos, labels, place, lookups, cached_answers, watched_folder, research_cache, monitor_files }, changed) {
  const erasing = (path, done) => action(async () => {
    await api(path, { method: "DELETE" });
    dropAnswer();
    toast(done);
    await changed();
  });
  const deleteAll = async () => (await forget({ everything: true }, "all photos")) && changed();
  return [
    facts([
      ["Photos", number(photos)],
      ["Photos with a reading", number(labels)],
      ["Saved place", place ? placeText(place) : "None"],
      place?.typical_pm25 && ["Its usual PM2.5", `${place.typical_pm25} µg/m³`],
      ["Look-ups that name a place", lookups || cached_answers ? `${number(lookups)} logged, ${number(cached_answers)} cached` : "None"],
    ]),
    h("div.row",
      photos > 0 && h("button.danger", { onclick: action(deleteAll) }, "Delete all photos"),
      place && h("button", { onclick: erasing("place", "The saved place and the look-ups are forgotten.") }, "Forget the place"),
      lookups + cached_answers > 0 && h("button", { onclick: erasing("lookups", "The look-ups are erased.") }, "Erase the look-ups")),
    place && photos > 0 && note("Each kept photo has its own place, which stays until the photo is deleted."),
    watched_folder && note(`The device also remembers the folder that it watches, ${watched_folder}, and any place given for it, until you run `, h("code", "visionair join --no-watch"), "."),
    monitor_files.length > 0 && note(`Deleting every photo also erases the monitor’s history of numbers. To remove its options too, stop it and delete ${monitor_files.join(" and ")}.`),
    research_cache && note(`Research commands have left copies of photos in ${research_cache}. Deleting any photo here removes them, as does deleting that folder.`),
  ];
}
