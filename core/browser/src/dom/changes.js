// Keeps track of the fields that an agent has changed.

/* global elementOf, hb, isToggle */

const MAX_VALUE_CHARS = 100000;

/** @type {Map<HTMLElement, { label: string, old: string, path: string }>} */
const remembered = new Map();

/**
 * The value of a field as a person would read it. Undefined for a password, and for what is no field.
 * @param {HTMLElement} field
 */
function shownValueOf(field) {
  const isChecked = field.matches(":checked, [aria-checked=true]");
  if (isToggle(field)) return isChecked ? "☑" : "☐";
  if (field instanceof HTMLSelectElement) return [...field.selectedOptions].map(({ label }) => label).join(", ");
  if (field.matches("input[type=password], input[type=file], input[type=submit], input[type=button]")) return undefined;
  const isInput = field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement;
  const isEditor = field.isContentEditable || field.matches("[contenteditable]");
  if (!isInput && !isEditor) return undefined;
  return (isInput ? field.value : field.innerText.trim()).slice(0, MAX_VALUE_CHARS);
}

/** @param {HTMLElement} field */
function labelOf(field) {
  const root = /** @type {Document | ShadowRoot} */ (field.getRootNode());
  const named = (field.getAttribute("aria-labelledby") || "").split(/\s+/).flatMap((id) => root.getElementById(id) || []);
  const labels = named.length > 0 ? named : [...(/** @type {HTMLInputElement} */ (field).labels || [])];
  // A label may have its field inside it, and the options of a list are no part of its name.
  const ownText = (/** @type {Element} */ label) =>
    [...label.childNodes].map((child) => (child.contains(field) ? "" : child.textContent)).join("");
  const attributes = ["aria-label", "placeholder", "title", "name", "id"].map((name) => field.getAttribute(name) || "");
  const names = [labels.map(ownText).join(" "), ...attributes].map((name) => name.replace(/\s+/g, " ").trim());
  return (names.find(Boolean) || "").replace(/[\s:*]+$/, "");
}

Object.assign(hb, {
  /**
   * Keeps the value of a field, unless an earlier one is kept already.
   * @param {Node} node @param {boolean} keepsOthers
   */
  rememberValue(node, keepsOthers) {
    if (!keepsOthers) remembered.clear();
    const field = elementOf(node);
    const old = shownValueOf(field);
    if (old !== undefined && remembered.get(field)?.path !== location.pathname) {
      remembered.set(field, { label: labelOf(field), old, path: location.pathname });
    }
    return {};
  },

  /** The remembered fields that now have another value. A one-page application forgets them when its path changes. */
  changedFields: () =>
    [...remembered].flatMap(([field, { label, old, path }]) => {
      const now = shownValueOf(field);
      const hasChanged = path === location.pathname && now !== undefined && now !== old;
      return hasChanged ? [{ label, name: field.getAttribute("name") || "", old, new: now }] : [];
    }),
});
