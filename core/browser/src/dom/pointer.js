// Finds where the mouse must go to hit an element, also across frames.

/* global DETACHED, boxesOf, clip, elementOf, hb, isDisabled, isToggle, nextFrame, notReady, parentOf, scrollIntoView, visibleCentreOf */

/**
 * The problem, if a click at the point would hit something other than the element.
 * @param {Element} element
 * @param {Point} point
 */
function obstructionAt(element, point) {
  const root = /** @type {Document | ShadowRoot} */ (element.getRootNode());
  const hit = root.elementFromPoint(point.x, point.y);
  const slots = [element, ...element.querySelectorAll("slot")];
  const slotted = slots.flatMap((slot) =>
    slot instanceof HTMLSlotElement ? slot.assignedNodes({ flatten: true }) : [],
  );
  if (slotted.some((node) => node.contains(hit) || node.parentNode === hit)) return undefined;
  for (let ancestor = hit; ancestor; ancestor = parentOf(ancestor)) {
    if (ancestor === element || (ancestor instanceof HTMLLabelElement && ancestor.control === element)) {
      return undefined;
    }
  }
  const top = /** @type {HTMLElement} */ (hit || document.documentElement);
  const selector = top.id ? `#${top.id}` : [...top.classList].slice(0, 2).map((name) => `.${name}`);
  const words = top.getAttribute("aria-label") || top.innerText || "";
  const text = clip(words.replace(/\s+/g, " ").trim(), 80);
  const detail = `<${top.localName}${[selector].flat().join("")}>${text && ` "${text}"`}`;
  return { problem: "covered", detail };
}

/**
 * The position and the scale of an iframe's content.
 * @param {HTMLElement} owner
 */
function contentBoxOf(owner) {
  const box = owner.getBoundingClientRect();
  const style = getComputedStyle(owner);
  const scale = box.width / owner.offsetWidth || 1;
  const x = box.left + (owner.clientLeft + parseFloat(style.paddingLeft)) * scale;
  return { x, y: box.top + (owner.clientTop + parseFloat(style.paddingTop)) * scale, scale };
}

/**
 * The left edge, top edge, width and height of the rectangle around some boxes.
 * @param {DOMRect[]} boxes
 */
function areaAround(boxes) {
  if (boxes.length === 0) return null;
  const [left, top] = [Math.min(...boxes.map((box) => box.left)), Math.min(...boxes.map((box) => box.top))];
  const [right, bottom] = [Math.max(...boxes.map((box) => box.right)), Math.max(...boxes.map((box) => box.bottom))];
  return [left, top, right - left, bottom - top];
}

/**
 * A styled checkbox is often hidden, and its label takes the click.
 * @param {Element} element
 */
const labelsOf = (element) => (element instanceof HTMLInputElement ? [...(element.labels || [])] : []);

Object.assign(hb, {
  /**
   * Whether a node is still in the page, but no longer at the point. What a hover puts over it or in its place is
   * what a person would click, so that does not count.
   * @param {Node} node @param {Point} point
   */
  hasLeft(node, { x, y }) {
    const isThere = (/** @type {DOMRect} */ box) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
    const parts = [node, ...labelsOf(elementOf(node))];
    const isShown = (/** @type {Node} */ part) => Reflect.get(elementOf(part), "checkVisibility").call(elementOf(part), { visibilityProperty: true });
    return node.isConnected && parts.some(isShown) && !parts.flatMap(boxesOf).some(isThere);
  },

  /**
   * The area of a node, or of a document's focused element. Null if it is not shown.
   * @param {Node} node
   */
  shownArea(node) {
    const shown = node instanceof Document ? node.activeElement : node;
    return shown && shown.isConnected && shown !== document.body ? areaAround(boxesOf(shown)) : null;
  },

  /** @param {Document | ShadowRoot} root @param {Point} point */
  elementAt: (root, { x, y }) => root.elementFromPoint(x, y),

  /** @param {HTMLElement} owner @param {Point} point */
  pointIntoFrame(owner, { x, y }) {
    const content = contentBoxOf(owner);
    return { x: (x - content.x) / content.scale, y: (y - content.y) / content.scale };
  },

  /**
   * Scrolls a node into view, and returns a point that hits it if it is visible, still and uncovered.
   * @param {Node} node @param {"click" | "other"} purpose @param {number} tries
   */
  async pointerTarget(node, purpose, tries) {
    if (!node.isConnected) return DETACHED;
    const element = elementOf(node);
    if (purpose === "click" && isDisabled(element)) return notReady("is disabled");
    const labels = labelsOf(element);
    const boxes = () => [node, ...labels].flatMap(boxesOf);
    if (boxes().length === 0) return notReady("is not visible");
    // Each try uses another alignment, since a sticky bar covers only part of the viewport.
    const alignments = /** @type {const} */ (["nearest", "center", "end", "start"]);
    const unscrolled = JSON.stringify(boxes());
    scrollIntoView(boxesOf(node).length > 0 ? element : labels[0], alignments[tries % alignments.length]);
    const before = JSON.stringify(boxes());
    await nextFrame();
    if (!node.isConnected) return DETACHED;
    if (before !== JSON.stringify(boxes())) return notReady("keeps moving");
    const points = boxes().flatMap((box) => visibleCentreOf(box) || []);
    if (points.length === 0) return notReady("cannot be scrolled into view");
    const point = points.find((point) => !obstructionAt(element, point));
    if (!point) return obstructionAt(element, points[0]);
    const hasScrolled = tries > 0 || unscrolled !== before;
    const control = element.closest("label")?.control || element;
    return { point, area: areaAround(boxes()), hasScrolled, isToggle: isToggle(control) };
  },

  /**
   * Converts a point inside an iframe to the document around it, and checks that nothing covers it there.
   * @param {HTMLElement} owner @param {Point} inner
   */
  async pointOutOfFrame(owner, inner) {
    // Chromium routes input by the last painted frame, and a scroll inside the iframe arrives here late.
    const before = JSON.stringify(contentBoxOf(owner));
    await nextFrame();
    await nextFrame();
    const content = contentBoxOf(owner);
    if (before !== JSON.stringify(content)) return notReady("is in a frame that keeps moving");
    const point = { x: content.x + inner.x * content.scale, y: content.y + inner.y * content.scale };
    return obstructionAt(owner, point) || point;
  },
});
