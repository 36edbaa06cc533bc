// The list of runs, newest first, and which of their live views are in sight.

import { RunCard } from "./card.js";
import { byId } from "./dom.js";
import { say } from "./link.js";

const PAGE_OF_RUNS = 10;

/** A page's requests are no news of the feed, so the tabs of an open run are fetched this often. */
const POLL_MS = 2000;

/** @type {Map<string, RunCard>} */
const cards = new Map();

/** @type {Set<Element>} */
const inSight = new Set();

let ended = PAGE_OF_RUNS;

/** A run that the person has asked for, and whose card has not come yet. */
let awaited = "";

/** @type {Element | null} */
let pointed = null;

/** @type {WeakMap<Element, number>} */
const tops = new WeakMap();

const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) inSight[isIntersecting ? "add" : "delete"](target);
  watch();
});

/** Tells the daemon what the person can see. Only that counts as watched. */
export function watch() {
  const seen = [...cards.values()].filter((card) => !document.hidden && inSight.has(card.live.element));
  say({ says: "watch", runs: seen.map((card) => card.run.run), ended });
}

/** @param {News} news */
export const hearView = (news) => cards.get(news.run || "")?.live.hear(news);

/** @param {Run[]} runs */
export function showRuns(runs) {
  const isFirst = cards.size === 0;
  for (const [id, card] of cards) {
    if (runs.some((it) => it.run === id)) continue;
    sight.unobserve(card.live.element);
    card.element.remove();
    cards.delete(id);
  }
  runs.forEach((run, at) => {
    let card = cards.get(run.run);
    if (!card) {
      cards.set(run.run, (card = new RunCard(run, watch)));
      byId("cards").insertBefore(card.element, byId("cards").children[at] || null);
      sight.observe(card.live.element);
      card.expand(!run.ended || (at === 0 && isFirst));
    }
    card.show(run);
  });
  keepPlace();
  byId("no-runs").hidden = runs.length > 0;
  byId("older").hidden = runs.filter((run) => run.ended).length < ended;
  reveal();
}

/** The card that the person is at stays where it is, whatever comes or grows above it. */
function keepPlace() {
  const all = [...cards.values()].map((card) => card.element);
  const anchor = all.find((it) => it === pointed) || all.find((it) => it.dataset.state === "takeover");
  if (anchor) byId("runs").scrollBy(0, anchor.offsetTop - (tops.get(anchor) ?? anchor.offsetTop));
  for (const element of all) tops.set(element, element.offsetTop);
}

/** Fetches anew what each open card shows. */
export function refreshRuns() {
  for (const card of cards.values()) if (card.isExpanded) card.tabs.refresh();
}

function reveal() {
  const card = cards.get(awaited);
  if (!card) return;
  awaited = "";
  pointed = null;
  card.wantsFocus = true;
  card.expand(true);
  keepPlace();
  card.element.scrollIntoView({ block: "start" });
  card.toggle.focus({ preventScroll: true });
  card.show(card.run);
}

addEventListener("show-run", (event) => {
  awaited = /** @type {CustomEvent<string>} */ (event).detail;
  // A dialog that is closing takes the focus back first.
  setTimeout(reveal);
});

document.addEventListener("visibilitychange", watch);

new ResizeObserver(keepPlace).observe(byId("cards"));
byId("cards").addEventListener(
  "pointermove",
  ({ target }) => (pointed = /** @type {Element} */ (target).closest(".run")),
);
byId("cards").addEventListener("pointerleave", () => (pointed = null));

byId("older").addEventListener("click", () => {
  ended += PAGE_OF_RUNS;
  watch();
});

setInterval(() => {
  for (const card of cards.values()) if (card.isExpanded && !card.run.ended && !document.hidden) card.tabs.refresh();
}, POLL_MS);
