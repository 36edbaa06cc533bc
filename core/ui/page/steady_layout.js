// Keeps the list of runs still for the user. What they point at or operate stays in place when the rest changes, and
// runs are rearranged only while the pointer rests.

import { guard, isUnderPointer, pointedQuestion } from "./click_guard.js";
import { byId, changeDetector } from "./dom.js";
import { t } from "./i18n.js";

/** How long after its last move the pointer counts as resting. */
const REST_MS = 1000;

const scroller = byId("runs");
const list = byId("cards");

/** Where things were on the screen after the last change. */
let known = { scrollTop: 0, tops: new Map(), buttons: new Map(), hoveredRun: /** @type {Element | null} */ (null) };

/** Blank space above the list, in pixels. It takes the place of what has gone from above a pinned element. */
let gap = 0;

/** Set while the user moves the pointer or scrolls. */
let restTimer = 0;

let arrange = () => {};
const hasOtherQuestions = changeDetector();

const topOf = (/** @type {Element} */ element) => element.getBoundingClientRect().top;

const findAll = (/** @type {string} */ selector) =>
  /** @type {HTMLElement[]} */ ([...scroller.querySelectorAll(selector)]);

/** From the top of the screen down, which is not the document's order. */
const questions = () => findAll(".question").sort((a, b) => topOf(a) - topOf(b));

/** @param {Element} question */
function placeOfButtons(question) {
  const boxes = [...question.querySelectorAll(".answers")].map((row) => row.getBoundingClientRect());
  return boxes.flatMap(({ left, top }) => [left, top]);
}

/** @param {Element} element */
export function isWhollyInSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  const frame = scroller.getBoundingClientRect();
  return top >= frame.top - 1 && bottom <= frame.bottom + 1;
}

/** What must not move: the question that the user points at, or else the live view that they operate. */
function pinned() {
  const isInSight = (/** @type {Element} */ view) =>
    view.getBoundingClientRect().bottom > topOf(scroller) && topOf(view) < innerHeight;
  return pointedQuestion() || findAll("[data-state=takeover] .screen").find(isInSight);
}

function remember() {
  known = {
    scrollTop: scroller.scrollTop,
    tops: new Map(findAll(".run, .question, .screen").map((element) => [element, topOf(element)])),
    buttons: new Map(questions().map((question) => [question, placeOfButtons(question)])),
    hoveredRun: findAll(".run").find(isUnderPointer) || null,
  };
  const count = questions().filter((question) => !isWhollyInSight(question)).length;
  Object.assign(byId("out-of-sight"), { hidden: count === 0, textContent: t("outOfSight", { count }) });
}

/** @param {number} height */
function setGap(height) {
  gap = height;
  list.style.paddingTop = `${height}px`;
}

/** @param {Element | null | undefined} anchor */
function putBack(anchor) {
  if (!anchor?.isConnected || !known.tops.has(anchor)) return;
  const drift = () => topOf(anchor) - known.tops.get(anchor);
  if (Math.abs(drift()) < 1) return;
  setGap(0);
  scroller.scrollBy(0, drift());
  if (drift() <= -1) setGap(-drift());
}

function guardMovedQuestions() {
  for (const question of questions()) {
    /** @type {number[] | undefined} */
    const before = known.buttons.get(question);
    const isSame = (/** @type {number} */ value, /** @type {number} */ index) =>
      Math.abs(value - (before?.[index] ?? Infinity)) < 2;
    if (!placeOfButtons(question).every(isSame)) guard(question);
  }
  remember();
}

/** @param {Element} element a run or a question */
function scrollToTop(element) {
  setGap(0);
  const run = element.closest(".run") || element;
  run.scrollIntoView({ block: "start" });
  if (element !== run && !isWhollyInSight(element)) element.scrollIntoView({ block: "start" });
}

const hoveredRun = () => (restTimer || scroller.scrollTop > 0 ? known.hoveredRun : null);

/**
 * Applies a change to the runs or the questions.
 * @param {() => void} [change]
 */
export function changeSteadily(change) {
  if (scroller.scrollTop !== known.scrollTop) remember();
  const anchor = pinned();
  const hovered = hoveredRun();
  change?.();
  if (!restTimer) arrange();
  putBack(anchor?.isConnected ? anchor : hovered);
  if (!restTimer && !anchor?.isConnected) {
    if (gap > 0) setGap(0);
    const all = questions();
    const isNews = hasOtherQuestions(all.map((question) => question.dataset.id));
    if (isNews && all.length > 0 && !all.some(isWhollyInSight)) scrollToTop(all[0]);
  }
  guardMovedQuestions();
}

/**
 * Brings a run or a question to the top of the screen, because the user has asked for it.
 * @param {Element} element
 */
export function goTo(element) {
  arrange();
  scrollToTop(element);
  guardMovedQuestions();
}

/**
 * Has a question guarded once the current change is done, even if its buttons have not moved.
 * @param {Element} question
 */
export const markRedrawn = (question) => known.buttons.delete(question);

/** @param {() => void} callback puts the runs in order. It is called only while that disturbs nobody. */
export const arrangeWith = (callback) => (arrange = callback);

/** Sizes also change outside `changeSteadily`, as when a tab has loaded or the user unfolds something. */
export const sizes = new ResizeObserver(() => {
  putBack(pointedBeforeResize() || hoveredRun());
  guardMovedQuestions();
});
[scroller, list].forEach((element) => sizes.observe(element));

/** By now the question may have slipped from under the pointer, but the browser has not yet updated `:hover`. */
const pointedBeforeResize = () => scroller.querySelector(".question:hover") || pinned();

function rest() {
  clearTimeout(restTimer);
  restTimer = 0;
  changeSteadily();
}

for (const type of ["pointermove", "wheel", "touchmove"]) {
  const onActivity = (/** @type {Event} */ { target }) => {
    known.hoveredRun = target instanceof Element ? target.closest(".run") : null;
    clearTimeout(restTimer);
    restTimer = setTimeout(rest, REST_MS);
  };
  scroller.addEventListener(type, onActivity, { passive: true });
}
scroller.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || setTimeout(rest));

// This also catches the scrolling of a part of a question, which may have buttons.
scroller.addEventListener(
  "scroll",
  ({ target }) => (target !== scroller || scroller.scrollTop !== known.scrollTop) && remember(),
  true,
);

byId("out-of-sight").addEventListener("click", () => {
  const hidden = questions().filter((question) => !isWhollyInSight(question));
  const next = hidden.find((question) => topOf(question) > topOf(scroller)) || hidden[0];
  if (!next) return;
  goTo(next);
  next.focus({ preventScroll: true });
});
