// Scrolls what a wheel would scroll.

/* global DETACHED, boxesOf, elementOf, hb, nextFrame, parentOf, visibleCentreOf */

/** @param {Element} element @param {"x" | "y"} axis */
function scrolls(element, axis) {
  const style = getComputedStyle(element);
  return axis === "y"
    ? element.scrollHeight > element.clientHeight && /auto|scroll/.test(style.overflowY)
    : element.scrollWidth > element.clientWidth && /auto|scroll/.test(style.overflowX);
}

/**
 * Whether an element scrolls separately from the page.
 * @param {Element} element
 */
function isScrollContainer(element) {
  const root = document.documentElement;
  const scrollsPage = element === root || (element === document.body && getComputedStyle(root).overflow === "visible");
  return !scrollsPage && (scrolls(element, "x") || scrolls(element, "y"));
}

/** @param {Element} element @param {ScrollLogicalPosition} where */
function scrollIntoView(element, where) {
  const behavior = /** @type {ScrollBehavior} */ ("instant");
  element.scrollIntoView({ block: where, inline: "nearest", behavior });
}

/** @param {string} direction */
const axisOf = (direction) => (direction === "left" || direction === "right" ? "x" : "y");

/**
 * Where a person would turn the wheel: in a dialog, or at the centre of a page that does not scroll itself.
 * @param {"x" | "y"} axis
 * @returns {{ start: Element | null, isPageStill: boolean }}
 */
function wheelTarget(axis) {
  const page = document.scrollingElement || document.documentElement;
  const overflowOf = (/** @type {Element | null} */ box) => (box ? getComputedStyle(box)[axis === "y" ? "overflowY" : "overflowX"] : "visible");
  const overflow = overflowOf(document.documentElement) === "visible" ? overflowOf(document.body) : overflowOf(document.documentElement);
  const fits = axis === "y" ? page.scrollHeight <= innerHeight : page.scrollWidth <= innerWidth;
  const isPageStill = fits || /hidden|clip/.test(overflow);
  const centre = document.elementFromPoint(innerWidth / 2, innerHeight / 2);
  let layer = centre;
  while (layer && getComputedStyle(layer).position !== "fixed" && !layer.matches(":modal")) layer = parentOf(layer);
  const dialogs = [...document.querySelectorAll("dialog[open], [role=dialog], [aria-modal=true]")];
  const shown = dialogs.filter((dialog) => boxesOf(dialog).some(visibleCentreOf)).reverse();
  const isScrollable = (/** @type {Element} */ box) => scrolls(box, axis) && boxesOf(box).some(visibleCentreOf);
  const scrollerIn = (/** @type {Element[]} */ boxes) => boxes.flatMap((box) => [box, ...box.querySelectorAll("*")]).find(isScrollable);
  if (!layer) {
    // A dialog that leaves the page usable, such as a chat, does not take the wheel from it.
    const drawer = scrollerIn(shown.filter((dialog) => dialog.ariaModal === "true" || dialog.contains(document.activeElement)));
    return { start: drawer || (isPageStill ? centre : null), isPageStill };
  }
  if (centre instanceof HTMLIFrameElement) return { start: centre, isPageStill };
  let start = centre;
  while (start && start !== parentOf(layer) && !isScrollable(start)) start = parentOf(start);
  if (start && start !== parentOf(layer)) return { start, isPageStill };
  // A drawer is beside the centre, and a dialog's text may be too.
  return { start: scrollerIn([layer, ...shown]) || centre, isPageStill };
}

Object.assign(hb, {
  /**
   * The iframe that a wheel would scroll, if it is not something of this document.
   * @param {Document} _page @param {string} direction
   */
  frameToScroll(_page, direction) {
    const { start } = wheelTarget(axisOf(direction));
    if (!(start instanceof HTMLIFrameElement)) return null;
    let ancestor = parentOf(start);
    while (ancestor && !scrolls(ancestor, axisOf(direction))) ancestor = parentOf(ancestor);
    return ancestor ? null : start;
  },

  /** @param {Node} node @param {string} direction @param {number | null} pixels */
  async scroll(node, direction, pixels) {
    if (!node.isConnected) return DETACHED;
    const page = document.scrollingElement || document.documentElement;
    const axis = axisOf(direction);
    const { start, isPageStill } = node instanceof Document ? wheelTarget(axis) : { start: elementOf(node), isPageStill: false };
    let ancestor = start;
    while (ancestor && !scrolls(ancestor, axis)) ancestor = parentOf(ancestor);
    const scroller = ancestor && isScrollContainer(ancestor) ? ancestor : page;
    const sign = ["up", "left", "top"].includes(direction) ? -1 : 1;
    const visibleSize = axis === "y" ? scroller.clientHeight : scroller.clientWidth;
    const distance = direction === "top" || direction === "bottom" ? scroller.scrollHeight : pixels || visibleSize * 0.8;
    const behavior = /** @type {ScrollBehavior} */ ("instant");
    if (direction === "to") scrollIntoView(elementOf(node), "center");
    else if (scroller !== page || !isPageStill) scroller.scrollBy({ [axis === "y" ? "top" : "left"]: sign * distance, behavior });
    await nextFrame();
    const [x, y] = [Math.round(scroller.scrollLeft), Math.round(scroller.scrollTop)];
    return { x, y, below: Math.max(scroller.scrollHeight - scroller.clientHeight - y, 0) };
  },
});
