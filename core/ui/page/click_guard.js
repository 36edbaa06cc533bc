// Guards against accidental approvals. No card appears or moves under the pointer, and a card that has just
// changed ignores clicks, so a click always lands on a card that the user has had time to read.

import { h } from "./dom.js";

/** How long the buttons of a new, changed or moved card stay disabled. */
const INPUT_DELAY_MS = 600;

/** @type {{ x: number, y: number } | null} */
let pointer = null;

/** @type {WeakMap<Element, number>} */
const timers = new WeakMap();

addEventListener(
  "pointermove",
  (event) => {
    pointer = event.pointerType === "touch" ? null : { x: event.clientX, y: event.clientY };
  },
  true,
);
document.documentElement.addEventListener("pointerleave", () => (pointer = null));

// Auto-repeat of a held Enter key must not answer the next card.
addEventListener(
  "keydown",
  (event) => {
    if (event.repeat && event.key === "Enter" && event.target instanceof HTMLButtonElement) event.preventDefault();
  },
  true,
);

/** @param {Element} element */
export function isUnderPointer(element) {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  return pointer !== null && pointer.x >= left && pointer.x < right && pointer.y >= top && pointer.y < bottom;
}

/**
 * Disables a card's answer buttons for `INPUT_DELAY_MS`.
 * @param {Element} card
 */
export function disableBriefly(card) {
  const setDisabled = (/** @type {boolean} */ isDisabled) =>
    card
      .querySelectorAll(".answers button")
      .forEach((button) => button.setAttribute("aria-disabled", String(isDisabled)));
  setDisabled(true);
  clearTimeout(timers.get(card));
  timers.set(
    card,
    setTimeout(() => setDisabled(false), INPUT_DELAY_MS),
  );
}

/** A list that adds cards only at its end. A removed card leaves a gap until the pointer leaves the column. */
export class StableList {
  /** @param {HTMLElement} list @param {HTMLElement} column */
  constructor(list, column) {
    this.list = list;
    this.column = column;
    column.addEventListener("pointerleave", () =>
      this.change(() => list.querySelectorAll(".gap").forEach((gap) => gap.remove())),
    );
    // The user has not read the cards while the tab was hidden or unfocused.
    const disableAll = () => list.querySelectorAll("article").forEach(disableBriefly);
    document.addEventListener("visibilitychange", disableAll);
    addEventListener("focus", disableAll);
  }

  /**
   * Applies a change, and briefly disables each card whose buttons it moved.
   * @param {() => void} change
   */
  change(change) {
    const buttonsTop = (/** @type {Element} */ card) => card.querySelector(".answers")?.getBoundingClientRect().top;
    const before = [...this.list.querySelectorAll("article")].map((card) => ({ card, top: buttonsTop(card) }));
    change();
    for (const { card, top } of before) if (card.isConnected && buttonsTop(card) !== top) disableBriefly(card);
  }

  /** @param {HTMLElement} card */
  add(card) {
    this.list.append(card);
    if (pointer && isUnderPointer(card)) card.before(gap(pointer.y - card.getBoundingClientRect().top));
    disableBriefly(card);
  }

  /** @param {HTMLElement} card */
  remove(card) {
    const wouldShiftUnderPointer =
      pointer && isUnderPointer(this.column) && card.getBoundingClientRect().top <= pointer.y;
    if (wouldShiftUnderPointer) card.replaceWith(gap(card.getBoundingClientRect().height));
    else card.remove();
    while (this.list.lastElementChild?.matches(".gap")) this.list.lastElementChild.remove();
  }
}

/** @param {number} height */
function gap(height) {
  const element = h("div", { class: "gap" });
  element.style.height = `${height}px`;
  return element;
}
