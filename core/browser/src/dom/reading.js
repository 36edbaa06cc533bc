// Reads the content of a page.

/* global DETACHED, TEXT_INPUT_TYPES, boxesOf, elementOf, hb, wrongTarget */

/** @param {Document | ShadowRoot} root @returns {HTMLInputElement[]} */
function inputsOf(root) {
  const shadowRoots = [...root.querySelectorAll("*")].flatMap((element) => element.shadowRoot || []);
  return [...root.querySelectorAll("input"), ...shadowRoots.flatMap(inputsOf)];
}

Object.assign(hb, {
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

  /** @param {Document} page */
  visibleInputs: (page) =>
    inputsOf(page)
      .filter((field) => boxesOf(field).length > 0)
      .map((field) => ({
        attributes: [...field.attributes].flatMap(({ name, value }) => (name === "value" ? [] : [name, value])),
        label: [...(field.labels || [])].map((label) => label.innerText).join(" "),
      })),
});
