// What hb does inside a page. It runs in a context of its own, whose objects the page cannot change.
// Each verb takes a node first. One that objects gives { problem, detail }.

/** @typedef {{ x: number, y: number }} Point */
/** @typedef {Point & { width: number, height: number, hidesMore?: boolean }} Area */
/** @typedef {{ problem: string, detail?: string }} Problem */

Reflect.set(self, "hb", (() => {
  /** The fields that are not typed into, each with a value that it takes. */
  const PICKERS = new Map([
    ["color", "#336699"],
    ["date", "2027-01-31"],
    ["datetime-local", "2027-01-31T18:30"],
    ["month", "2027-01"],
    ["range", "5, within its bounds and steps"],
    ["time", "18:30"],
    ["week", "2027-W05"],
  ]);
  const TYPED = ["email", "number", "password", "search", "tel", "text", "url"];
  const GONE = { problem: "gone" };

  /** @param {string} text @param {number} most */
  const clip = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

  /** @param {string} detail */
  const notReady = (detail) => ({ problem: "not-ready", detail });

  /** @param {string} detail */
  const wrong = (detail) => ({ problem: "wrong", detail });

  /**
   * The next element up, as the page is drawn.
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
   * Waits for the next painting. A frame that is out of view has none.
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
   * The middle of what is in view of a box.
   * @param {DOMRect} box
   * @returns {Point | undefined}
   */
  function middleOf(box) {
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
   * What else is on top at a point.
   * @param {Element} element
   * @param {Point} point
   */
  function coverAt(element, point) {
    const root = /** @type {Document | ShadowRoot} */ (element.getRootNode());
    const hit = root.elementFromPoint(point.x, point.y);
    const slots = [element, ...element.querySelectorAll("slot")];
    const slotted = slots.flatMap((slot) =>
      slot instanceof HTMLSlotElement ? slot.assignedNodes({ flatten: true }) : [],
    );
    if (slotted.some((node) => node.contains(hit) || node.parentNode === hit)) return undefined;
    for (let up = hit; up; up = parentOf(up)) {
      if (up === element || (up instanceof HTMLLabelElement && up.control === element)) {
        return undefined;
      }
    }
    const top = /** @type {HTMLElement} */ (hit || document.documentElement);
    const mark = top.id ? `#${top.id}` : [...top.classList].slice(0, 2).map((name) => `.${name}`);
    const words = top.getAttribute("aria-label") || top.innerText || "";
    const text = clip(words.replace(/\s+/g, " ").trim(), 80);
    const detail = `<${top.localName}${[mark].flat().join("")}>${text && ` "${text}"`}`;
    return { problem: "covered", detail };
  }

  /**
   * Where a frame's content lies, and how it is scaled.
   * @param {HTMLElement} owner
   */
  function contentOf(owner) {
    const [box, style] = [owner.getBoundingClientRect(), getComputedStyle(owner)];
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
   * Whether it has a scroll bar that is not the page's.
   * @param {Element} element
   */
  function scrollsItself(element) {
    const root = document.documentElement;
    const isPages = element === root || (element === document.body && getComputedStyle(root).overflow === "visible");
    return !isPages && (scrolls(element, "x") || scrolls(element, "y"));
  }

  /**
   * What the elements around it leave of an element, in view or not. A frame that is out of view does not tell.
   * @param {Element} element
   * @returns {Promise<DOMRectReadOnly | undefined>}
   */
  function drawnPartOf(element) {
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
  function overlap(area, bounds) {
    const [x, y] = [Math.max(area.x, bounds.left), Math.max(area.y, bounds.top)];
    const width = Math.min(area.x + area.width, bounds.right) - x;
    const height = Math.min(area.y + area.height, bounds.bottom) - y;
    return { x, y, width, height, hidesMore: area.hidesMore || area.width - width > 1 || area.height - height > 1 };
  }

  /** @param {Element} element @param {ScrollLogicalPosition} where */
  function reveal(element, where) {
    const behavior = /** @type {ScrollBehavior} */ ("instant");
    element.scrollIntoView({ block: where, inline: "nearest", behavior });
  }

  /** @param {Element} element */
  function announce(element) {
    element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
    element.dispatchEvent(new Event("change", { bubbles: true }));
  }

  /** @param {Node} node @returns {Problem | {}} */
  function focus(node) {
    const element = elementOf(node);
    if (!node.isConnected) return GONE;
    if (boxesOf(element).length === 0) return notReady("is not visible");
    if (isDisabled(element)) return notReady("is disabled");
    element.focus();
    const active = /** @type {Document | ShadowRoot} */ (element.getRootNode()).activeElement;
    const isInEditor = element.isContentEditable && active !== null && active.contains(element);
    if (element.contains(active) || isInEditor) return {};
    const point = middleOf(boxesOf(element)[0]);
    return (point && coverAt(element, point)) || notReady("does not take the focus");
  }

  /**
   * Reads a body, and gives up past `most` bytes.
   * @param {Response} reply
   * @param {number} most
   */
  async function bodyOf(reply, most) {
    const parts = [];
    const reader = reply.body && reply.body.getReader();
    for (let size = 0; reader; ) {
      const { done, value } = await reader.read();
      if (done) break;
      parts.push(value);
      if ((size += value.length) > most) {
        reader.cancel();
        throw new Error(`its body is over ${most >> 20} MiB`);
      }
    }
    return new Blob(parts);
  }

  /** @param {Document | ShadowRoot} root @returns {HTMLInputElement[]} */
  function inputsOf(root) {
    const inner = [...root.querySelectorAll("*")].flatMap((it) => (it.shadowRoot ? inputsOf(it.shadowRoot) : []));
    return [...root.querySelectorAll("input"), ...inner];
  }

  const lists = new CSSStyleSheet();

  return {
    focus,

    /** @param {Document} page @param {boolean} inside */
    drawLists(page, inside) {
      const rule = "select:not([multiple], [size]), ::picker(select) { appearance: base-select !important }";
      Reflect.get(lists, "replaceSync").call(lists, inside ? rule : "");
      const sheets = Reflect.get(page, "adoptedStyleSheets");
      if (!sheets.includes(lists)) sheets.push(lists);
      return {};
    },

    flush: () => new Promise((resolve) => setTimeout(() => resolve({}))),

    painted: () => nextFrame().then(nextFrame).then(() => ({})),

    /** @param {Document | ShadowRoot} root @param {number} x @param {number} y */
    at: (root, x, y) => root.elementFromPoint(x, y),

    parent: parentOf,

    /** @param {HTMLElement} owner @param {number} x @param {number} y */
    intoFrame(owner, x, y) {
      const content = contentOf(owner);
      return [(x - content.x) / content.scale, (y - content.y) / content.scale];
    },

    /** @param {Element} element */
    isList: (element) => element instanceof HTMLSelectElement,

    /** @param {Document | ShadowRoot} root */
    focused: (root) => root.activeElement,

    /** @param {Node} node */
    control(node) {
      if (!node.isConnected) return null;
      const element = elementOf(node);
      const label = element.matches("input, select, textarea") ? null : element.closest("label");
      return (label && label.control) || element;
    },

    /** @param {Node} node @param {boolean} mustBeEnabled @param {number} tries */
    async aim(node, mustBeEnabled, tries) {
      if (!node.isConnected) return GONE;
      const element = elementOf(node);
      if (mustBeEnabled && isDisabled(element)) return notReady("is disabled");
      // A styled checkbox is often hidden, and its label takes the click.
      const labels = element instanceof HTMLInputElement ? [...(element.labels || [])] : [];
      const boxes = () => [node, ...labels].flatMap(boxesOf);
      if (boxes().length === 0) return notReady("is not visible");
      // Each try scrolls another way, since a sticky bar covers only part of the view.
      const ways = /** @type {const} */ (["nearest", "center", "end", "start"]);
      reveal(boxesOf(node).length > 0 ? element : labels[0], ways[tries % ways.length]);
      const before = JSON.stringify(boxes());
      await nextFrame();
      if (!node.isConnected) return GONE;
      if (before !== JSON.stringify(boxes())) return notReady("keeps moving");
      const points = boxes().flatMap((box) => middleOf(box) || []);
      if (points.length === 0) return notReady("cannot be scrolled into view");
      return points.find((point) => !coverAt(element, point)) || coverAt(element, points[0]);
    },

    /** @param {HTMLElement} owner @param {Point} inner */
    async hitFrame(owner, inner) {
      // Input finds its frame by what was last painted, and a scroll inside reaches us late.
      const before = JSON.stringify(contentOf(owner));
      await nextFrame();
      await nextFrame();
      const content = contentOf(owner);
      if (before !== JSON.stringify(content)) return notReady("is in a frame that keeps moving");
      const point = { x: content.x + inner.x * content.scale, y: content.y + inner.y * content.scale };
      return coverAt(owner, point) || point;
    },

    /** @param {Node} node @returns {Promise<Problem | Area>} */
    async area(node) {
      if (!node.isConnected) return GONE;
      if (node instanceof Document) {
        const { scrollWidth: width, scrollHeight: height } = node.documentElement;
        // Many applications keep the page still, and scroll a part in its middle.
        let part = node.elementFromPoint(innerWidth / 2, innerHeight / 2);
        while (part && !scrollsItself(part)) part = parentOf(part);
        return { x: -scrollX, y: -scrollY, width, height, hidesMore: part !== null };
      }
      if (boxesOf(node).length === 0) return notReady("is not visible");
      const element = elementOf(node);
      reveal(element, "nearest");
      const drawn = await drawnPartOf(element);
      const whole = element.getBoundingClientRect();
      const area = overlap({ ...whole.toJSON(), hidesMore: scrollsItself(element) }, drawn || whole);
      return area.width > 0 && area.height > 0 ? area : whole.toJSON();
    },

    /** @param {HTMLElement} owner @param {Area} inner @returns {Promise<Area>} */
    async frameArea(owner, inner) {
      await nextFrame();
      const { x, y, scale } = contentOf(owner);
      const [width, height] = [inner.width * scale, inner.height * scale];
      const area = { ...inner, x: x + inner.x * scale, y: y + inner.y * scale, width, height };
      return overlap(area, owner.getBoundingClientRect());
    },

    /** @param {HTMLElement} element @param {boolean} selectsAll */
    enter(element, selectsAll) {
      const isInput = element instanceof HTMLInputElement;
      const isPicker = isInput && PICKERS.has(element.type);
      const isField = element instanceof HTMLTextAreaElement || (isInput && TYPED.includes(element.type));
      if (!isField && !isPicker && !element.isContentEditable) return wrong("takes no text");
      if (element.matches("input[readonly], textarea[readonly]")) return notReady("is read-only");
      const focused = focus(element);
      if ("problem" in focused) return focused;
      const selection = /** @type {Selection} */ (getSelection());
      if (isField) /** @type {HTMLInputElement} */ (element).select();
      else if (!isPicker) selection.selectAllChildren(element);
      // This alone moves the caret in every type of field.
      const modify = Reflect.get(selection, "modify").bind(selection);
      if (!selectsAll && !isPicker) modify("move", "forward", "documentboundary");
      return { isPicker };
    },

    /** @param {HTMLInputElement} field @param {string} text */
    expect(field, text) {
      if (field.type === "number" && Number.isNaN(Number(text))) return wrong("takes only a number");
      const most = field.maxLength;
      return most >= 0 && text.length > most ? wrong(`takes at most ${most} characters`) : {};
    },

    /** @param {HTMLInputElement} field @param {string} text */
    pick(field, text) {
      const [before, wanted] = [field.value, text.trim()];
      field.value = wanted;
      if (field.value.toLowerCase() !== wanted.toLowerCase()) {
        field.value = before;
        return wrong(`is a ${field.type} field, which takes a value such as ${PICKERS.get(field.type)}`);
      }
      announce(field);
      return {};
    },

    /** @param {Element} element @param {boolean} wanted */
    isChecked(element, wanted) {
      if (element instanceof HTMLInputElement && ["checkbox", "radio"].includes(element.type)) {
        const isStuck = element.type === "radio" && element.checked && !wanted;
        return isStuck ? wrong("is a radio button, which only checking another clears") : element.checked;
      }
      const state = element.getAttribute("aria-checked") || element.getAttribute("aria-pressed");
      return state ? state === "true" : wrong("is no checkbox, radio button or switch");
    },

    /** @param {Element} list @param {string[]} wanted @param {boolean} forReal */
    select(list, wanted, forReal) {
      if (!list.isConnected) return GONE;
      if (!(list instanceof HTMLSelectElement)) return wrong("is no <select>: click it, and then its option");
      if (isDisabled(list)) return notReady("is disabled");
      if (wanted.length > 1 && !list.multiple) return wrong("takes only one option");
      const options = [...list.options].filter((option) => !option.matches(":disabled"));
      const fold = (/** @type {string} */ text) => text.replace(/\s+/g, " ").trim().toLowerCase();
      const chosen = wanted.map(
        (text) =>
          options.find((option) => option.label === text) ||
          options.find((option) => option.value === text) ||
          options.find((option) => fold(option.label) === fold(text)),
      );
      if (chosen.includes(undefined)) {
        const labels = options.map((option) => JSON.stringify(option.label)).join(", ");
        return notReady(`has no such option, or it is disabled. It offers ${labels}`);
      }
      if (!forReal) return {};
      list.selectedIndex = -1;
      chosen.forEach((option) => option && (option.selected = true));
      const selected = [...list.selectedOptions].map((option) => clip(option.label, 200));
      announce(list);
      return { selected };
    },

    /** @param {Element} element */
    isFileField: (element) => element instanceof HTMLInputElement && element.type === "file",

    /** @param {HTMLInputElement} field @param {number} count */
    takes(field, count) {
      if (field.disabled) return wrong("is disabled");
      return count > 1 && !field.multiple ? wrong("takes only one file") : {};
    },

    /** @param {Node} node @param {string} direction @param {number | null} pixels */
    async scroll(node, direction, pixels) {
      if (!node.isConnected) return GONE;
      const page = document.scrollingElement || document.documentElement;
      const axis = direction === "left" || direction === "right" ? "x" : "y";
      // Many applications keep the page still, and scroll a part in its middle.
      const isStill = axis === "y" ? page.scrollHeight <= innerHeight : page.scrollWidth <= innerWidth;
      const middle = isStill ? document.elementFromPoint(innerWidth / 2, innerHeight / 2) : null;
      /** @type {Element | null} */
      let up = node instanceof Document ? middle : elementOf(node);
      while (up && !scrolls(up, axis)) up = parentOf(up);
      const part = up && up !== document.body ? up : page;
      const sign = ["up", "left", "top"].includes(direction) ? -1 : 1;
      const view = axis === "y" ? part.clientHeight : part.clientWidth;
      const far = direction === "top" || direction === "bottom" ? part.scrollHeight : pixels || view * 0.8;
      const behavior = /** @type {ScrollBehavior} */ ("instant");
      if (direction === "to") reveal(elementOf(node), "center");
      else part.scrollBy({ [axis === "y" ? "top" : "left"]: sign * far, behavior });
      await nextFrame();
      const [x, y] = [Math.round(part.scrollLeft), Math.round(part.scrollTop)];
      return { x, y, below: Math.max(part.scrollHeight - part.clientHeight - y, 0) };
    },

    /** @param {Node} node */
    text(node) {
      if (!node.isConnected) return GONE;
      const element = node instanceof Document ? node.body || node.documentElement : node;
      return element instanceof HTMLElement ? element.innerText : element.textContent;
    },

    /** @param {Node} node */
    html(node) {
      if (!node.isConnected) return GONE;
      // A copy in a document with no window loads nothing and runs nothing.
      const copy = document.implementation.createHTMLDocument().importNode(elementOf(node), true);
      // Some frameworks mirror a field's text in its attribute, and any field may be a password on show.
      for (const input of [copy, ...copy.querySelectorAll("input")]) {
        if (input instanceof HTMLInputElement && TYPED.includes(input.type)) input.removeAttribute("value");
      }
      return copy.outerHTML;
    },

    /** @param {HTMLInputElement} field */
    value(field) {
      if (field.isContentEditable) return field.innerText;
      return "value" in field ? String(field.value) : wrong("has no value");
    },

    /** @param {Node} node @param {string} name */
    attribute: (node, name) => (node.isConnected ? elementOf(node).getAttribute(name) : GONE),

    /**
     * Adds to the local storage, and gives all of it.
     * @param {Node} _page @param {string} origin @param {[string, string][]} pairs
     */
    storage(_page, origin, pairs) {
      // An error page or a sandboxed one has no storage, and one of another site must get nothing.
      if (self.origin !== origin) return [];
      for (const [key, value] of pairs) localStorage.setItem(key, value);
      return Object.entries(localStorage);
    },

    /** @param {Document} page */
    fields: (page) =>
      inputsOf(page)
        .filter((field) => boxesOf(field).length > 0)
        .map((field) => ({
          localName: "input",
          attributes: [...field.attributes].flatMap(({ name, value }) => (name === "value" ? [] : [name, value])),
          label: [...(field.labels || [])].map((label) => label.innerText).join(" "),
        })),

    /** @param {Node} _page @param {string} url @param {RequestInit} init @param {number} most */
    async fetch(_page, url, init, most) {
      try {
        const reply = await fetch(url, init);
        const [blob, type] = [await bodyOf(reply, most), reply.headers.get("content-type") || ""];
        const head = { status: reply.status, type, isRefusal: reply.headers.has("hb-reason") };
        const reader = new FileReader();
        reader.readAsDataURL(blob);
        await new Promise((resolve) => (reader.onloadend = resolve));
        if (reader.error) throw reader.error;
        return { ...head, base64: String(reader.result).split(",")[1] };
      } catch (error) {
        return { failure: /** @type {Error} */ (error).message };
      }
    },
  };
})());
