// Finds the rectangle for a screenshot.

/* global DETACHED, boxesOf, contentBoxOf, elementOf, hb, isScrollContainer, nextFrame, notReady, parentOf, scrollIntoView */

/** @typedef {Point & { width: number, height: number, hidesContent?: boolean }} Area */

/**
 * The part of an element that its ancestors do not clip. Undefined in an iframe that is out of view.
 * @param {Element} element
 * @returns {Promise<DOMRectReadOnly | undefined>}
 */
function unclippedPartOf(element) {
  return new Promise((resolve) => {
    const finish = (/** @type {IntersectionObserverEntry[]} */ [entry] = []) => {
      observer.disconnect();
      resolve(entry && entry.intersectionRect);
    };
    const observer = new IntersectionObserver(finish, { root: document, rootMargin: "10000000px" });
    observer.observe(element);
    setTimeout(finish, 1000);
  });
}

/** @param {Area} area @param {DOMRectReadOnly} bounds @returns {Area} */
function intersect(area, bounds) {
  const [x, y] = [Math.max(area.x, bounds.left), Math.max(area.y, bounds.top)];
  const width = Math.min(area.x + area.width, bounds.right) - x;
  const height = Math.min(area.y + area.height, bounds.bottom) - y;
  return { x, y, width, height, hidesContent: area.hidesContent || area.width - width > 1 || area.height - height > 1 };
}

Object.assign(hb, {
  /**
   * The rectangle for a screenshot of a node, or of the whole document.
   * @param {Node} node @returns {Promise<Problem | Area>}
   */
  async area(node) {
    if (!node.isConnected) return DETACHED;
    if (node instanceof Document) {
      const { scrollWidth: width, scrollHeight: height } = node.documentElement;
      // Many applications do not scroll the page, but a container at its centre.
      let container = node.elementFromPoint(innerWidth / 2, innerHeight / 2);
      while (container && !isScrollContainer(container)) container = parentOf(container);
      return { x: -scrollX, y: -scrollY, width, height, hidesContent: container !== null };
    }
    if (boxesOf(node).length === 0) return notReady("is not visible");
    const element = elementOf(node);
    scrollIntoView(element, "nearest");
    const unclipped = await unclippedPartOf(element);
    const whole = element.getBoundingClientRect();
    const area = intersect({ ...whole.toJSON(), hidesContent: isScrollContainer(element) }, unclipped || whole);
    return area.width > 0 && area.height > 0 ? area : whole.toJSON();
  },

  /** @param {HTMLElement} owner @param {Area} inner @returns {Promise<Area>} */
  async areaOutOfFrame(owner, inner) {
    await nextFrame();
    const { x, y, scale } = contentBoxOf(owner);
    const [width, height] = [inner.width * scale, inner.height * scale];
    const area = { ...inner, x: x + inner.x * scale, y: y + inner.y * scale, width, height };
    return intersect(area, owner.getBoundingClientRect());
  },
});
