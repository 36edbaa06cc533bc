// hb's functions inside a page. They run in an isolated world, whose objects the page cannot change.
// Each takes a node first, and returns a Problem if it cannot do its job. functions.rs has their bindings.

/** @typedef {{ x: number, y: number }} Point */
/** @typedef {Point & { width: number, height: number, hidesContent?: boolean }} Area */
/** @typedef {{ problem: string, detail?: string }} Problem The detail completes a sentence about the element. */

Reflect.set(self, "hb", (() => {
  /** The input types whose value is set and not typed, each with an example for error messages. */
  const PICKER_EXAMPLES = new Map([
    ["color", "#336699"],
    ["date", "2027-01-31"],
    ["datetime-local", "2027-01-31T18:30"],
    ["month", "2027-01"],
    ["range", "5, within its bounds and steps"],
    ["time", "18:30"],
    ["week", "2027-W05"],
  ]);
  const TEXT_INPUT_TYPES = ["email", "number", "password", "search", "tel", "text", "url"];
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

  /** @param {Element} element @param {ScrollLogicalPosition} where */
  function scrollIntoView(element, where) {
    const behavior = /** @type {ScrollBehavior} */ ("instant");
    element.scrollIntoView({ block: where, inline: "nearest", behavior });
  }

  /** Tells `chains.js` that what follows stands for an input, although no mouse or key makes it. */
  function announceInput() {
    dispatchEvent(new Event("hb-input"));
    return {};
  }

  /** @param {Element} element */
  function dispatchChange(element) {
    announceInput();
    element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
    element.dispatchEvent(new Event("change", { bubbles: true }));
  }

  /** @param {Node} node @returns {Problem | {}} */
  function focus(node) {
    const element = elementOf(node);
    if (!node.isConnected) return DETACHED;
    if (boxesOf(element).length === 0) return notReady("is not visible");
    if (isDisabled(element)) return notReady("is disabled");
    element.focus();
    const active = /** @type {Document | ShadowRoot} */ (element.getRootNode()).activeElement;
    const isInEditor = element.isContentEditable && active !== null && active.contains(element);
    if (element.contains(active) || isInEditor) return {};
    const point = visibleCentreOf(boxesOf(element)[0]);
    return (point && obstructionAt(element, point)) || notReady("does not take the focus");
  }

  /**
   * Reads a body, and throws if it is longer than `maxBytes`.
   * @param {Response} response
   * @param {number} maxBytes
   */
  async function readBody(response, maxBytes) {
    const parts = [];
    const reader = response.body && response.body.getReader();
    for (let size = 0; reader; ) {
      const { done, value } = await reader.read();
      if (done) break;
      parts.push(value);
      if ((size += value.length) > maxBytes) {
        reader.cancel();
        throw new Error(`its body is over ${maxBytes >> 20} MiB`);
      }
    }
    return new Blob(parts);
  }

  /** @param {Document | ShadowRoot} root @returns {HTMLInputElement[]} */
  function inputsOf(root) {
    const shadowRoots = [...root.querySelectorAll("*")].flatMap((element) => element.shadowRoot || []);
    return [...root.querySelectorAll("input"), ...shadowRoots.flatMap(inputsOf)];
  }

  /**
   * The enabled option for each wanted text, which may be its label or its value.
   * @param {Element} select
   * @param {string[]} wanted
   * @returns {Problem | HTMLOptionElement[]}
   */
  function findOptions(select, wanted) {
    if (!select.isConnected) return DETACHED;
    if (!(select instanceof HTMLSelectElement)) return wrongTarget("is not a <select>: click it, and then its option");
    if (isDisabled(select)) return notReady("is disabled");
    if (wanted.length > 1 && !select.multiple) return wrongTarget("takes only one option");
    const options = [...select.options].filter((option) => !option.matches(":disabled"));
    const normalize = (/** @type {string} */ text) => text.replace(/\s+/g, " ").trim().toLowerCase();
    const found = wanted.map(
      (text) =>
        options.find((option) => option.label === text) ||
        options.find((option) => option.value === text) ||
        options.find((option) => normalize(option.label) === normalize(text)),
    );
    if (!found.includes(undefined)) return /** @type {HTMLOptionElement[]} */ (found);
    const labels = options.map((option) => JSON.stringify(option.label)).join(", ");
    return notReady(`has no such option, or it is disabled. It offers ${labels}`);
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

  /** @param {Element} element */
  const isToggle = (element) => element.matches("input[type=checkbox], input[type=radio], [aria-checked]");

  /**
   * Whether a field is the whole of a rich-text editor, or the unseen input of a code editor.
   * @param {HTMLElement} field
   */
  function isEditor(field) {
    if (field.isContentEditable) return !(field.parentElement && field.parentElement.isContentEditable);
    if (!(field instanceof HTMLTextAreaElement)) return Boolean(Reflect.get(field, "editContext"));
    const isSliver = (/** @type {Element | null} */ box) => {
      const isClipped = box === field || (box !== null && getComputedStyle(box).overflow === "hidden");
      return box !== null && isClipped && Math.min(box.clientWidth, box.clientHeight) < 5;
    };
    return getComputedStyle(field).opacity === "0" || isSliver(field) || isSliver(field.parentElement) ||
      getComputedStyle(field).color === "rgba(0, 0, 0, 0)";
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

  const selectStyles = new CSSStyleSheet();

  return {
    announceInput,
    elementOf,
    focus,
    isToggle,

    /**
     * Makes each <select> draw its popup inside the page, or stops that.
     * @param {Document} page @param {boolean} enabled
     */
    setInlineSelects(page, enabled) {
      const rule = "select:not([multiple], [size]), ::picker(select) { appearance: base-select !important }";
      Reflect.get(selectStyles, "replaceSync").call(selectStyles, enabled ? rule : "");
      const sheets = Reflect.get(page, "adoptedStyleSheets");
      if (!sheets.includes(selectStyles)) sheets.push(selectStyles);
      return {};
    },

    /** Also returns what `chains.js` says of the latest input's timers. */
    async runQueuedTasks() {
      await new Promise((resolve) => setTimeout(resolve));
      return dispatchEvent(new Event("hb-timers", { cancelable: true })) ? "done" : "pending";
    },

    /**
     * The area of a node, or of a document's focused element. Null if it is not shown.
     * @param {Node} node
     */
    shownArea(node) {
      const shown = node instanceof Document ? node.activeElement : node;
      return shown && shown.isConnected && shown !== document.body ? areaAround(boxesOf(shown)) : null;
    },

    waitForPaint: () => nextFrame().then(nextFrame).then(() => ({})),

    /** @param {Document | ShadowRoot} root @param {Point} point */
    elementAt: (root, { x, y }) => root.elementFromPoint(x, y),

    parent: parentOf,

    /** @param {HTMLElement} owner @param {Point} point */
    pointIntoFrame(owner, { x, y }) {
      const content = contentBoxOf(owner);
      return { x: (x - content.x) / content.scale, y: (y - content.y) / content.scale };
    },

    /** @param {Element} element */
    isSelect: (element) => element instanceof HTMLSelectElement,

    /** @param {Document | ShadowRoot} root */
    focusedElement: (root) => root.activeElement,

    /**
     * The control that a label, or a label's text, belongs to. For any other node, its own element.
     * @param {Node} node
     */
    control(node) {
      if (!node.isConnected) return null;
      const element = elementOf(node);
      const label = element.matches("input, select, textarea") ? null : element.closest("label");
      return (label && label.control) || element;
    },

    /**
     * Scrolls a node into view, and returns a point that hits it if it is visible, still and uncovered.
     * @param {Node} node @param {"click" | "other"} purpose @param {number} tries
     */
    async pointerTarget(node, purpose, tries) {
      if (!node.isConnected) return DETACHED;
      const element = elementOf(node);
      if (purpose === "click" && isDisabled(element)) return notReady("is disabled");
      // A styled checkbox is often hidden, and its label takes the click.
      const labels = element instanceof HTMLInputElement ? [...(element.labels || [])] : [];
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

    /** @param {HTMLElement} element @param {"selectAll" | "atEnd"} caret */
    focusField(element, caret) {
      const isInput = element instanceof HTMLInputElement;
      const isPicker = isInput && PICKER_EXAMPLES.has(element.type);
      const isField = element instanceof HTMLTextAreaElement || (isInput && TEXT_INPUT_TYPES.includes(element.type));
      if (!isField && !isPicker && !element.isContentEditable && !isEditor(element)) return wrongTarget("takes no text");
      if (element.matches("input[readonly], textarea[readonly]")) return notReady("is read-only");
      const focused = focus(element);
      if ("problem" in focused) return focused;
      const selection = /** @type {Selection} */ (getSelection());
      if (isField) /** @type {HTMLInputElement} */ (element).select();
      else if (element.isContentEditable) selection.selectAllChildren(element);
      // No other method moves the caret in every type of field.
      const modify = Reflect.get(selection, "modify").bind(selection);
      if (caret === "atEnd" && !isPicker) modify("move", "forward", "documentboundary");
      return { isPicker, isEditor: isEditor(element) };
    },

    /** @param {HTMLInputElement} field @param {string} text */
    requireValidText(field, text) {
      if (field.type === "number" && Number.isNaN(Number(text))) return wrongTarget("takes only a number");
      const limit = field.maxLength;
      return limit >= 0 && text.length > limit ? wrongTarget(`takes at most ${limit} characters`) : {};
    },

    /** @param {HTMLInputElement} field @param {string} text */
    setPickerValue(field, text) {
      const before = field.value;
      const wanted = text.trim();
      field.value = wanted;
      if (field.value.toLowerCase() !== wanted.toLowerCase()) {
        field.value = before;
        return wrongTarget(`is a ${field.type} field, which takes a value such as ${PICKER_EXAMPLES.get(field.type)}`);
      }
      dispatchChange(field);
      return {};
    },

    /**
     * Also checks that a click could bring the element into the `wanted` state.
     * @param {Element} element @param {boolean} wanted
     */
    isChecked(element, wanted) {
      if (element instanceof HTMLInputElement && ["checkbox", "radio"].includes(element.type)) {
        const isStuck = element.type === "radio" && element.checked && !wanted;
        return isStuck ? wrongTarget("is a radio button. To clear it, check another") : element.checked;
      }
      const state = element.getAttribute("aria-checked") || element.getAttribute("aria-pressed");
      return state ? state === "true" : wrongTarget("is not a checkbox, radio button or switch");
    },

    /** @param {Element} select @param {string[]} wanted */
    requireOptions(select, wanted) {
      const options = findOptions(select, wanted);
      return "problem" in options ? options : {};
    },

    /**
     * Returns the labels of the options that are then selected.
     * @param {HTMLSelectElement} select @param {string[]} wanted
     */
    selectOptions(select, wanted) {
      const options = findOptions(select, wanted);
      if ("problem" in options) return options;
      select.selectedIndex = -1;
      for (const option of options) option.selected = true;
      const labels = [...select.selectedOptions].map((option) => clip(option.label, 200));
      dispatchChange(select);
      return labels;
    },

    /** @param {Element} element */
    isFileInput: (element) => element instanceof HTMLInputElement && element.type === "file",

    /** @param {HTMLInputElement} field @param {number} count */
    requireFileCount(field, count) {
      if (field.disabled) return wrongTarget("is disabled");
      return count > 1 && !field.multiple ? wrongTarget("takes only one file") : {};
    },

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

    /** @param {Node} node */
    text(node) {
      if (!node.isConnected) return DETACHED;
      const element = node instanceof Document ? node.body || node.documentElement : node;
      return element instanceof HTMLElement ? element.innerText : element.textContent;
    },

    /** @param {Node} node */
    html(node) {
      if (!node.isConnected) return DETACHED;
      // A copy in a document with no window loads nothing and runs nothing.
      const copy = document.implementation.createHTMLDocument().importNode(elementOf(node), true);
      // Some frameworks mirror a field's text in its attribute, and any text field may be a revealed password.
      for (const input of [copy, ...copy.querySelectorAll("input")]) {
        if (input instanceof HTMLInputElement && TEXT_INPUT_TYPES.includes(input.type)) input.removeAttribute("value");
      }
      return copy.outerHTML;
    },

    /** @param {HTMLInputElement} field */
    value(field) {
      if (field.isContentEditable) return field.innerText;
      return "value" in field ? String(field.value) : wrongTarget("has no value");
    },

    /** @param {Node} node @param {string} name */
    attribute: (node, name) => (node.isConnected ? elementOf(node).getAttribute(name) : DETACHED),

    /**
     * Adds entries to the local storage, and returns all that it then has.
     * @param {Node} _page @param {string} origin @param {[string, string][]} entries
     */
    mergeLocalStorage(_page, origin, entries) {
      // An error page or a sandboxed one has no storage, and one of another site must get nothing.
      if (self.origin !== origin) return [];
      for (const [key, value] of entries) localStorage.setItem(key, value);
      return Object.entries(localStorage);
    },

    /** @param {Document} page */
    visibleInputs: (page) =>
      inputsOf(page)
        .filter((field) => boxesOf(field).length > 0)
        .map((field) => ({
          attributes: [...field.attributes].flatMap(({ name, value }) => (name === "value" ? [] : [name, value])),
          label: [...(field.labels || [])].map((label) => label.innerText).join(" "),
        })),

    /** @param {Node} _page @param {string} url @param {RequestInit} init @param {number} maxBytes */
    async fetch(_page, url, init, maxBytes) {
      try {
        const response = await fetch(url, init);
        const reader = new FileReader();
        reader.readAsDataURL(await readBody(response, maxBytes));
        await new Promise((resolve) => (reader.onloadend = resolve));
        if (reader.error) throw reader.error;
        return {
          status: response.status,
          contentType: response.headers.get("content-type") || "",
          isRefusal: response.headers.has("hb-reason"),
          base64: String(reader.result).split(",")[1],
        };
      } catch (error) {
        return { failure: /** @type {Error} */ (error).message };
      }
    },
  };
})());
