// What hb's functions inside a page share. They run in an isolated world, whose objects the page cannot change.
// lookup.rs joins the scripts of this folder in one scope, and each adds its functions to `hb`. Such a function takes a
// node first, and returns a Problem if it cannot do its job. functions.rs has their bindings.

/* exported DETACHED, boxesOf, clip, isDisabled, isToggle, notReady, visibleCentreOf, wrongTarget */

/** @typedef {{ x: number, y: number }} Point */
/** @typedef {{ problem: string, detail?: string }} Problem The detail completes a sentence about the element. */

const hb = {};
Reflect.set(self, "hb", hb);

const DETACHED = { problem: "detached" };

/** @param {string} text @param {number} limit */
const clip = (text, limit) => (text.length > limit ? `${text.slice(0, limit)}…` : text);

/** @param {string} detail */
const notReady = (detail) => ({ problem: "not-ready", detail });

/** @param {string} detail */
const wrongTarget = (detail) => ({ problem: "wrong-target", detail });

/**
 * The parent in the flat tree, which follows slots and shadow hosts.
 * @param {Node} node
 * @returns {Element | null}
 */
function parentOf(node) {
  const parent = /** @type {Element} */ (node).assignedSlot || node.parentNode;
  if (parent instanceof ShadowRoot) return parent.host;
  return parent instanceof Element ? parent : null;
}

/** @param {Node} node */
function elementOf(node) {
  const element = node instanceof Element ? node : parentOf(node);
  return /** @type {HTMLElement} */ (element || document.documentElement);
}

/**
 * Waits for the next animation frame, or for 100 ms, since an iframe that is out of view gets none.
 * @returns {Promise<unknown>}
 */
function nextFrame() {
  return new Promise((resolve) => {
    requestAnimationFrame(resolve);
    setTimeout(resolve, 100);
  });
}

/** @param {Node} node @returns {DOMRect[]} */
function boxesOf(node) {
  const range = new Range();
  range.selectNodeContents(node);
  const hasSize = (/** @type {DOMRect} */ box) => box.width > 0 && box.height > 0;
  if (getComputedStyle(elementOf(node)).visibility !== "visible") return [];
  const own = node instanceof Element ? [...node.getClientRects()].filter(hasSize) : [];
  return own.length > 0 ? own : [...range.getClientRects()].filter(hasSize);
}

/**
 * The centre of the part of a box that is in the viewport.
 * @param {DOMRect} box
 * @returns {Point | undefined}
 */
function visibleCentreOf(box) {
  const [left, right] = [Math.max(box.left, 0), Math.min(box.right, innerWidth)];
  const [top, bottom] = [Math.max(box.top, 0), Math.min(box.bottom, innerHeight)];
  if (left >= right || top >= bottom) return undefined;
  return { x: (left + right) / 2, y: (top + bottom) / 2 };
}

/** @param {Element} element */
function isDisabled(element) {
  return element.matches(":disabled") || element.closest("[aria-disabled=true]") !== null;
}

/** @param {Element} element */
const isToggle = (element) => element.matches("input[type=checkbox], input[type=radio], [aria-checked]");

/** Tells `chains.js` that what follows stands for an input, although no mouse or key makes it. */
function announceInput() {
  dispatchEvent(new Event("hb-input"));
  return {};
}

Object.assign(hb, {
  announceInput,

  /** Also returns what `chains.js` says of the latest input's timers. */
  async runQueuedTasks() {
    await new Promise((resolve) => setTimeout(resolve));
    return dispatchEvent(new Event("hb-timers", { cancelable: true })) ? "done" : "pending";
  },

  waitForPaint: () => nextFrame().then(nextFrame).then(() => ({})),

  parent: parentOf,

  /** @param {Document | ShadowRoot} root */
  focusedElement: (root) => root.activeElement,
});
