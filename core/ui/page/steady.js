// Keeps cards from moving or appearing under the pointer, so that a click lands on what the person has read.

import { h } from "./dom.js";

/** How long a card that is new, changed or moved takes no answer. */
const ARMING_MS = 600;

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

// A key that is held down must not answer the next card too.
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

/** @param {Element} card */
export function disarm(card) {
  const set = (/** @type {boolean} */ isOff) =>
    card.querySelectorAll(".answers button").forEach((it) => it.setAttribute("aria-disabled", String(isOff)));
  set(true);
  clearTimeout(timers.get(card));
  timers.set(
    card,
    setTimeout(() => set(false), ARMING_MS),
  );
}

/** A list of cards that only grows at its end, and closes its gaps when the pointer has left its column. */
export class SteadyList {
  /** @param {HTMLElement} list @param {HTMLElement} column */
  constructor(list, column) {
    this.list = list;
    this.column = column;
    column.addEventListener("pointerleave", () =>
      this.change(() => list.querySelectorAll(".gap").forEach((gap) => gap.remove())),
    );
    // A card that was out of sight has not been read.
    const disarmAll = () => list.querySelectorAll("article").forEach(disarm);
    document.addEventListener("visibilitychange", disarmAll);
    addEventListener("focus", disarmAll);
  }

  /**
   * Makes a change, and disarms each card that it has moved.
   * @param {() => void} change
   */
  change(change) {
    const place = (/** @type {Element} */ card) => card.querySelector(".answers")?.getBoundingClientRect().top;
    const before = [...this.list.querySelectorAll("article")].map((card) => ({ card, top: place(card) }));
    change();
    for (const { card, top } of before) if (card.isConnected && place(card) !== top) disarm(card);
  }

  /** @param {HTMLElement} card */
  add(card) {
    this.list.append(card);
    if (pointer && isUnderPointer(card)) card.before(gap(pointer.y - card.getBoundingClientRect().top));
    disarm(card);
  }

  /** @param {HTMLElement} card */
  remove(card) {
    const mayMovePointed = pointer && isUnderPointer(this.column) && card.getBoundingClientRect().top <= pointer.y;
    if (mayMovePointed) card.replaceWith(gap(card.getBoundingClientRect().height));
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
