// Focuses, checks and sets the fields of a form.

/* global DETACHED, announceInput, boxesOf, clip, elementOf, hb, isDisabled, notReady, obstructionAt, visibleCentreOf, wrongTarget */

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

/** @param {Element} element */
function dispatchChange(element) {
  announceInput();
  element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  element.dispatchEvent(new Event("change", { bubbles: true }));
}

/** @param {Node} node @returns {Problem | {}} */
function focusNode(node) {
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

Object.assign(hb, {
  focus: focusNode,

  /** @param {Element} element */
  isSelect: (element) => element instanceof HTMLSelectElement,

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

  /** @param {HTMLElement} element @param {"selectAll" | "atEnd"} caret */
  focusField(element, caret) {
    const isInput = element instanceof HTMLInputElement;
    const isPicker = isInput && PICKER_EXAMPLES.has(element.type);
    const isField = element instanceof HTMLTextAreaElement || (isInput && TEXT_INPUT_TYPES.includes(element.type));
    if (!isField && !isPicker && !element.isContentEditable && !isEditor(element)) return wrongTarget("takes no text");
    if (element.matches("input[readonly], textarea[readonly]")) return notReady("is read-only");
    const focused = focusNode(element);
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
});
