// Guards against accidental approvals. No button that answers a question appears under the pointer, and a question
// that has just changed or moved ignores clicks. So a click always lands on what the user has had time to read.

/** How long the buttons of a new, changed or moved question stay disabled. */
const INPUT_DELAY_MS = 600;

/** The distances in pixels by which a question's buttons may be moved away from the pointer. */
const SHIFTS = Array.from({ length: 20 }, (_, index) => (index + 1) * 8);

/** @type {{ x: number, y: number } | null} */
let pointer = null;

/** @type {Element | null} */
let lastPointedAt = null;

/** @type {WeakMap<Element, number>} */
const timers = new WeakMap();

addEventListener(
  "pointermove",
  ({ pointerType, clientX, clientY, target }) => {
    pointer = pointerType === "touch" ? null : { x: clientX, y: clientY };
    lastPointedAt = target instanceof Element ? target.closest(".question") : null;
  },
  true,
);
document.documentElement.addEventListener("pointerleave", () => (pointer = null));

// Auto-repeat of a held Enter key must not answer the next question.
addEventListener(
  "keydown",
  (event) => {
    if (event.repeat && event.key === "Enter" && event.target instanceof HTMLButtonElement) event.preventDefault();
  },
  true,
);

// The user has not read the questions while the tab was hidden or unfocused, or while a dialog covered them.
const disableAll = () => document.querySelectorAll(".question").forEach(disableBriefly);
document.addEventListener("visibilitychange", disableAll);
addEventListener("focus", disableAll);
addEventListener("close", disableAll, true);

/** @param {Element} element */
export function isUnderPointer(element) {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  return pointer !== null && pointer.x >= left && pointer.x < right && pointer.y >= top && pointer.y < bottom;
}

/** The question that the user has moved the pointer onto. One that appeared under a resting pointer does not count. */
export const pointedQuestion = () => (lastPointedAt && isUnderPointer(lastPointedAt) ? lastPointedAt : null);

/** @param {Element} question */
const answerButtons = (question) => [...question.querySelectorAll(".answers button")];

/**
 * Disables the answer buttons of a question or a dialog for `INPUT_DELAY_MS`.
 * @param {Element} question
 */
export function disableBriefly(question) {
  const setDisabled = (/** @type {boolean} */ isDisabled) =>
    answerButtons(question).forEach((button) => button.setAttribute("aria-disabled", String(isDisabled)));
  setDisabled(true);
  clearTimeout(timers.get(question));
  timers.set(
    question,
    setTimeout(() => setDisabled(false), INPUT_DELAY_MS),
  );
}

/**
 * Guards a question whose buttons are new or have moved. If one of them is under the pointer, the question moves down
 * a little. If that would push its buttons off the screen, it gets shorter instead.
 * @param {HTMLElement} question
 */
export function guard(question) {
  disableBriefly(question);
  const isClearWith = (/** @type {{ marginTop?: string, maxHeight?: string }} */ style) => {
    Object.assign(question.style, { marginTop: "", maxHeight: "" }, style);
    return !answerButtons(question).some(isUnderPointer);
  };
  if (isClearWith({})) return;
  const { bottom, height } = question.getBoundingClientRect();
  const lower = (/** @type {number} */ shift) => ({ marginTop: `${shift}px` });
  const shorter = (/** @type {number} */ shift) => ({ maxHeight: `${height - shift}px` });
  const onScreen = SHIFTS.map((shift) => (bottom + shift <= innerHeight ? lower(shift) : shorter(shift)));
  [...onScreen, ...SHIFTS.map(lower), lower(innerHeight)].some(isClearWith);
}
