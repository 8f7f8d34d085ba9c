// A federation's devices and invitations.

import { api } from "/static/web/api.js";
import { action, badge, closer, command, confirmed, dialog, field, h, note, table, toast, update, when } from "/static/web/ui.js";
import { breakable } from "./labels.js";

const ORDER = ["enrolled", "invited", "expired", "revoked"];

function state({ standing, online, ready, kind, phones, phones_joined }) {
  if (phones && standing !== "revoked") return badge("plain", standing === "invited" ? "Link" : "Closed link");
  if (standing === "enrolled" && kind === "calls in") return badge("plain", "Calls in");
  if (standing === "enrolled" && online === null) return badge("plain", "Unknown");
  if (standing === "enrolled") return ready ? badge("good", "Ready") : online ? badge("busy", "Online") : badge("warn", "Offline");
  return { invited: badge("plain", "Invited"), expired: badge("plain", "Expired"), revoked: badge("bad", "Revoked") }[standing];
}

const openness = ({ kind, may_be_open }) =>
  may_be_open && badge("plain", kind === "open camera" ? "Open camera" : "May be open");

const whyNotReady = ({ secure }) =>
  ["A device that is online but not ready is paused, has done its work for the hour, ",
    secure ? "" : ["has no labels yet, lacks ", h("code", "join --allow-unmasked"), ", "], "or runs another version. Its own log says which."];

// To the minute, so that the table is not redrawn at every heartbeat.
const minute = (seconds) => seconds && 60_000 * Math.floor(seconds / 60);

const seen = ({ standing, online, expires_at, last_seen_at }) =>
  standing === "invited" ? ["Expires ", when(1000 * expires_at)] : online === false && last_seen_at !== null && ["Last seen ", when(minute(last_seen_at))];

/** A card with a method draw(members). */
export function membersCard(refresh) {
  const list = h("div.stack");

  async function revoke({ name, standing }) {
    const consequence = standing === "invited"
      ? "The invitation stops working."
      : "The device is shut out, and needs a new invitation to come back. What it taught the model stays.";
    if (!(await confirmed(`Revoke ${name}?`, consequence, "Revoke"))) return;
    await api("federation/revocations", { method: "POST", json: { name } });
    toast(`Revoked ${name}.`);
    await refresh();
  }

  async function remove({ name }) {
    await api("federation/removals", { method: "POST", json: { name } });
    toast(`Removed ${name} from the list.`);
    await refresh();
  }

  async function invite({ target }) {
    const json = { name: target.device.value, hours: 24 * target.days.value };
    const { name, invitation } = await api("federation/invitations", { method: "POST", json });
    target.device.value = "";
    const line = `visionair join ${invitation}`;
    async function copy(event) {
      await navigator.clipboard.writeText(line);
      event.target.textContent = "Copied";
    }
    dialog(`Invitation for ${name}`,
      h("p", "Send this to the device’s owner, privately. It works once, and cannot be shown again."),
      command(line),
      h("div.row.end", h("button.primary", { onclick: action(copy) }, "Copy"), closer("Close")));
    // Not awaited, or a second invitation would be ignored until the list had loaded.
    refresh().catch((error) => toast(error.message, "bad"));
  }

  const columns = [
    ["Name", ({ name }) => h("span.name", breakable(name))], ["State", (member) => [h("div.row.states", state(member), openness(member)), member.phones && note(`${member.phones_joined} of ${member.phones} phones`), note(seen(member))]],
    [h("span.unseen", "Action"), (member) => ["enrolled", "invited"].includes(member.standing)
      ? h("button.small.danger", { onclick: action(() => revoke(member)), "aria-label": `Revoke ${member.name}` }, "Revoke")
      : h("button.small", { onclick: action(() => remove(member)), "aria-label": `Remove ${member.name}` }, "Remove")],
  ];
  const section = h("section.card", h("h2", "Devices"), list,
    h("form.row", { onsubmit: action(invite) },
      field("New device’s name", { name: "device", maxlength: 64, placeholder: "optional", autocomplete: "off" }),
      field("Days valid", { name: "days", type: "number", min: 1, max: 90, value: 3, required: true }),
      h("button.primary", "Invite")));
  section.draw = (members, status) => {
    const known = status.state === "not answering" ? members.map((member) => ({ ...member, online: null })) : members;
    const rows = known.toSorted((a, b) => ORDER.indexOf(a.standing) - ORDER.indexOf(b.standing));
    update(list, rows.length
      ? [h("div.capped", table("Devices", columns, rows, { numbersFrom: 2 })), rows.some((one) => one.online && !one.ready) && note(whyNotReady(status))]
      : h("p", "No devices yet. Invite the first one."));
  };
  return section;
}
