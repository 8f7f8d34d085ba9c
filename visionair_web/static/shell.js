// Shows the tab that the address names: #/SLUG/PART/PART.
// A tab's module exports show(main, {parts, signal}); the signal aborts when the user leaves.

import "./token.js";
import { failure, loading } from "./ui.js";

const main = document.querySelector("main");
const links = [...document.querySelectorAll("nav a")];
let visit;

async function route(event) {
  visit?.abort();
  const { signal } = (visit = new AbortController());
  const [slug, ...parts] = location.hash.split("/").slice(1);
  const current = links.find((link) => link.hash === `#/${slug}`) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "page" : null;
  document.title = `${current.textContent} · VisionAir`;
  main.replaceChildren(loading());
  if (event) {
    for (const box of document.querySelectorAll("dialog")) box.close();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  try {
    const tab = await import(new URL(current.dataset.script, location));
    if (!signal.aborted) await tab.show(main, { parts, signal });
  } catch (error) {
    if (!signal.aborted) main.replaceChildren(failure(error, route));
  }
}

addEventListener("hashchange", route);
route();
