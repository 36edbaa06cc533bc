// The list of runs, newest first. It also tracks which live views are visible.

import { sendToFeed } from "./daemon_client.js";
import { byId } from "./dom.js";
import { RunCard } from "./run_card.js";

const RUNS_PER_PAGE = 10;

/** The feed does not announce a run's requests, so the tabs of an open run are polled at this interval. */
const POLL_INTERVAL_MS = 2000;

/** @type {Map<string, RunCard>} */
const cards = new Map();

/** @type {Set<Element>} */
const visibleViews = new Set();

let endedLimit = RUNS_PER_PAGE;

/** The id of a run to scroll to once its card exists. */
let runToReveal = "";

/** @type {Element | null} */
let hoveredCard = null;

/** @type {WeakMap<Element, number>} */
const tops = new WeakMap();

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) visibleViews[isIntersecting ? "add" : "delete"](target);
  reportVisibleRuns();
});

/** Tells the daemon which live views are visible. It streams only those, and keeps their video. */
export function reportVisibleRuns() {
  const visible = [...cards.values()].filter((card) => !document.hidden && visibleViews.has(card.live.element));
  sendToFeed({ type: "watch", runs: visible.map((card) => card.run.run), ended: endedLimit });
}

/** @param {Exclude<FeedEvent, Overview>} event */
export const updateLiveView = (event) => cards.get(event.run)?.live.update(event);

/** @param {RunHeader[]} runs */
export function showRuns(runs) {
  const isFirst = cards.size === 0;
  for (const [id, card] of cards) {
    if (runs.some(({ run }) => run === id)) continue;
    observer.unobserve(card.live.element);
    card.element.remove();
    cards.delete(id);
  }
  runs.forEach((run, index) => {
    let card = cards.get(run.run);
    if (!card) {
      cards.set(run.run, (card = new RunCard(run, reportVisibleRuns)));
      byId("cards").insertBefore(card.element, byId("cards").children[index] || null);
      observer.observe(card.live.element);
      card.expand(!run.ended || (index === 0 && isFirst));
    }
    card.show(run);
  });
  keepScrollAnchor();
  byId("no-runs").hidden = runs.length > 0;
  byId("older").hidden = runs.filter((run) => run.ended).length < endedLimit;
  reveal();
}

/** Keeps the card that the user points at or operates in place when the content above it changes. */
function keepScrollAnchor() {
  const all = [...cards.values()].map((card) => card.element);
  const anchor = all.find((card) => card === hoveredCard) || all.find((card) => card.dataset.state === "takeover");
  if (anchor) byId("runs").scrollBy(0, anchor.offsetTop - (tops.get(anchor) ?? anchor.offsetTop));
  for (const element of all) tops.set(element, element.offsetTop);
}

/** Reloads the selected tab of each expanded card. */
export function refreshRuns() {
  for (const card of cards.values()) if (card.isExpanded) card.tabs.refresh();
}

function reveal() {
  const card = cards.get(runToReveal);
  if (!card) return;
  runToReveal = "";
  hoveredCard = null;
  card.wantsFocus = true;
  card.expand(true);
  keepScrollAnchor();
  card.element.scrollIntoView({ block: "start" });
  card.toggle.focus({ preventScroll: true });
  card.show(card.run);
}

addEventListener("show-run", (event) => {
  runToReveal = /** @type {CustomEvent<string>} */ (event).detail;
  // Deferred, because a closing dialog first returns the focus to its opener.
  setTimeout(reveal);
});

document.addEventListener("visibilitychange", reportVisibleRuns);

new ResizeObserver(keepScrollAnchor).observe(byId("cards"));
byId("cards").addEventListener(
  "pointermove",
  ({ target }) => (hoveredCard = /** @type {Element} */ (target).closest(".run")),
);
byId("cards").addEventListener("pointerleave", () => (hoveredCard = null));

byId("older").addEventListener("click", () => {
  endedLimit += RUNS_PER_PAGE;
  reportVisibleRuns();
});

setInterval(() => {
  for (const card of cards.values()) if (card.isExpanded && !card.run.ended && !document.hidden) card.tabs.refresh();
}, POLL_INTERVAL_MS);
