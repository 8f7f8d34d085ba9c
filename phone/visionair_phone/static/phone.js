// The tab that only a phone has: joining a network, the backup, and whom the app trusts.

import { api, download, watch } from "../web/api.js";
import { capitalised, count } from "../web/format.js";
import { action, card, confirmed, facts, field, fill, h, note, notice, toast, update, when } from "../web/ui.js";
import { dropAnswer } from "../tabs0/visit.js";

const LABEL_KM = [0.5, 1, 2, 5];

export async function show(main, { parts, signal }) {
  const [status, inviting] = [h("div.stack"), h("div.stack")];
  const link = parts.length ? location.href : "";
  const network = await api("network", { signal });
  const refresh = await watch("network", (now) => update(status, standing(now, () => refresh())), { signal, everyMs: 3000 });
  const choices = choiceFields(network);

  async function offer(given) {
    const server = await api("network/invitation", { method: "POST", json: { link: given } });
    async function join() {
      await api("network/join", { method: "POST", json: { link: given } });
      history.replaceState(null, "", "#/phone");
      inviting.replaceChildren();
      toast("Joined.");
      await refresh();
      await api("network/call-in", { method: "POST" });
      await refresh();
    }
    fill(inviting,
      h("p", "You are invited to ", h("b", server), network.server && network.server !== server && `, in place of ${network.server}`, "."),
      h("p", "Its stations will label those of your photos that have a time and a place, and the phone will help to train the shared model. No photo, place or reading is sent. ",
        "The server learns this phone’s IP address, and when you open the app, which is roughly when you take photos."),
      // Safari gives an installed app a storage of its own.
      navigator.standalone === false && notice("warn", "On an iPhone, first add this app to the Home Screen, and paste the link there. Safari erases a site’s data after a week without a visit."),
      h("button.primary", { onclick: action(join) }, "Join"));
  }

  const pasting = h("form.row", { onsubmit: action(({ target }) => offer(target.link.value)) },
    field("Paste an invitation’s link", { name: "link", required: true, autocomplete: "off" }), h("button", "Go on"));
  fill(inviting, network.server ? h("details", h("summary", "Join another network"), pasting) : pasting);
  if (link) await offer(link).catch((error) => inviting.prepend(notice("bad", capitalised(error.message))));
  fill(main, h("div.stack.narrow", h("h1", "This phone"), card("Your network", status, inviting, choices), backupCard(), trustCard()));
}

function standing({ server, name, last_visit }, refresh) {
  if (!server) return null;
  const told = (line) => (line.startsWith("warning: ") ? notice("warn", capitalised(line.slice("warning: ".length))) : note(line));
  return [
    facts([["Server", server], ["Known there as", name], [last_visit?.was_answered === false ? "Last tried" : "Last called in", when(last_visit && 1000 * last_visit.at)]]),
    last_visit?.said.map(told),
    h("button", { onclick: action(() => api("network/call-in", { method: "POST" }).then(refresh)) }, "Call in now"),
  ];
}

function choiceFields({ max_km, adds_own_noise }) {
  const save = () => api("network/choices", { method: "PUT", json: { max_km: +form.km.value, adds_own_noise: form.own.checked } });
  const form = h("form.stack", { onchange: action(save) },
    h("label.field", h("span", "Farthest station that may label a photo"),
      h("select", { name: "km" }, [...new Set([...LABEL_KM, max_km])].map((km) => h("option", { value: km, selected: km === max_km }, `${km} km`)))),
    h("label.check", h("input", { type: "checkbox", name: "own", checked: adds_own_noise }), "Add all the privacy noise on this phone"),
    note("That needs no trust in the server, and teaches the model less."));
  return h("details", h("summary", "Choices"), form);
}

function backupCard() {
  async function restore({ target }) {
    const [file] = target.files;
    // A library that cannot be read is a reason to import.
    const { photos } = await api("holdings").catch(() => ({}));
    const consequence = `The ${photos ? count(photos, "photo") : "photos"} on this phone will be replaced by those of ${file?.name}.`;
    try {
      if (!file || (photos !== 0 && !(await confirmed("Replace this library?", consequence, "Replace")))) return;
      toast(`Imported ${count(await api("backup", { method: "PUT", body: file.slice(0, file.size, "application/zip") }), "photo")}.`);
      dropAnswer();
    } finally {
      target.value = "";
    }
  }
  const input = h("input", { type: "file", accept: ".zip", hidden: true, onchange: action(restore) });
  return card("Backup",
    h("p", "A browser may erase what a site has stored. Install this app from the browser’s menu, and export your library now and then."),
    h("div.row",
      h("button", { onclick: action(() => download("backup", `visionair-${new Date().toISOString().slice(0, 10)}.zip`)) }, "Export"),
      h("button", { onclick: () => input.click() }, "Import"), input),
    note("The file holds your photos, their places and this phone’s key, so keep it to yourself."));
}

const trustCard = () =>
  card("Whom you trust",
    h("p", "All of the work happens in this browser. But the code comes from ", h("b", location.host),
      ", and whoever runs that site could change it to read your photos. Use the app only from a host that you trust."),
    note("This copy’s fingerprint is ", h("code", document.documentElement.dataset.version), ". Whoever builds the same release gets the same one. ",
      h("a", { href: "licences.txt" }, "Licences")));
