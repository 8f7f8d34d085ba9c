// How well a view shows the air. Its grade and its sentence come from the device.

import { capitalised } from "./format.js";
import { badge, note, notice } from "./ui.js";

const TONES = { good: "good", weak: "warn", blind: "bad" };

export const sightBadge = ({ grade }) => badge(TONES[grade], `${capitalised(grade)} view`);

/** A good view asks nothing of its owner, and is mentioned quietly. */
export const sightText = ({ grade, sentence }) => (grade === "good" ? note(sentence) : notice(TONES[grade], sentence));
