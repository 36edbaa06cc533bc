// The list of runs, with those that need the user first. It also tracks which live views are visible.

import { sendToFeed } from "./daemon_client.js";
import { byId } from "./dom.js";
import { RunCard } from "./run_card.js";
import { arrangeWith, goTo } from "./steady_layout.js";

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

/**
 * For each run, a number that tells when it last began to wait for an answer.
 * @type {WeakMap<RunCard, number>}
 */
const turns = new WeakMap();
let lastTurn = 0;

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

/**
 * Call it within `changeSteadily`.
 * @param {RunHeader[]} runs newest first
 * @param {ApprovalCard[]} questions
 */
export function showRuns(runs, questions) {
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
      card.element.style.order = String(rank(card));
      card.expand(!run.ended);
    }
    const hasQuestion = questions.some((question) => question.run === run.run);
    if (hasQuestion && !card.hasQuestion) turns.set(card, ++lastTurn);
    card.hasQuestion = hasQuestion;
    if (hasQuestion) card.expand(true);
    card.show(run);
  });
  byId("no-runs").hidden = runs.length > 0;
  byId("older").hidden = runs.filter((run) => run.ended).length < endedLimit;
  if (runToReveal) setTimeout(reveal);
}

/**
 * If the records cannot be read, a run has no card, and its questions stand above the list.
 * @param {string} run
 */
export function placeOfQuestions(run) {
  const card = cards.get(run);
  return { element: card?.questions || byId("other-questions"), isOperated: card?.run.state === "takeover" };
}

/**
 * The lowest comes first: a run that the user operates, those with a question in the order in which they asked, the
 * other open runs from the last to have asked, and those that have ended. Among equals, the newest is first.
 * @param {RunCard} card
 */
function rank(card) {
  const turn = turns.get(card) || 0;
  if (card.run.state === "takeover") return -2e9;
  if (card.hasQuestion) return -1e9 + turn;
  return card.run.ended ? 1 : -turn;
}

// Cards are ordered by CSS, because moving one in the document would reload a desktop's frame and drop the focus.
arrangeWith(() => {
  const isIdle = [...cards.values()].every((card) => card.run.ended);
  for (const card of cards.values()) {
    card.element.style.order = String(rank(card));
    // With no run open, the page has room for the result of the latest.
    const showsResult = isIdle && card.element === byId("cards").firstElementChild;
    card.expand(card.hasQuestion || (card.wantsExpanded ?? (!card.run.ended || showsResult)));
  }
});

/** Reloads the selected tab of each expanded card. */
export function refreshRuns() {
  for (const card of cards.values()) if (card.isExpanded) card.tabs.refresh();
}

function reveal() {
  const card = cards.get(runToReveal);
  if (!card) return;
  runToReveal = "";
  card.wantsFocus = true;
  card.wantsExpanded = null;
  card.expand(true);
  goTo(card.element);
  card.toggle.focus({ preventScroll: true });
  card.show(card.run);
}

addEventListener("show-run", (event) => {
  runToReveal = /** @type {CustomEvent<string>} */ (event).detail;
  // Deferred, because a closing dialog first returns the focus to its opener.
  setTimeout(reveal);
});

document.addEventListener("visibilitychange", reportVisibleRuns);

byId("older").addEventListener("click", () => {
  endedLimit += RUNS_PER_PAGE;
  reportVisibleRuns();
});

setInterval(() => {
  for (const card of cards.values()) if (card.isExpanded && !card.run.ended && !document.hidden) card.tabs.refresh();
}, POLL_INTERVAL_MS);
