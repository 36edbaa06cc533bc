// Reads and fills rich-text and code editors. Such an editor keeps its text in a script, and its DOM shows only a
// part. But each one takes a paste as it is, and puts its selection on the clipboard.

/* global hb */

/**
 * Sends an event of the clipboard, without touching the real one.
 * @param {Element} field @param {"copy" | "paste"} type @param {DataTransfer} clipboardData
 * @returns {boolean} Whether the page has handled it.
 */
function sendClipboardEvent(field, type, clipboardData) {
  const event = new ClipboardEvent(type, { clipboardData, bubbles: true, cancelable: true, composed: true });
  return !field.dispatchEvent(event);
}

/**
 * Null if the field has left the page.
 * @param {HTMLElement} field
 */
function fieldText(field) {
  if (!field.isConnected) return null;
  return "value" in field ? String(Reflect.get(field, "value")) : field.innerText;
}

Object.assign(hb, {
  fieldText,

  /** @param {Element} field @param {string} text */
  paste(field, text) {
    const data = new DataTransfer();
    data.setData("text/plain", text);
    return sendClipboardEvent(field, "paste", data);
  },

  /**
   * In an editor of blocks, selecting all selects every block if one is already selected.
   * @param {HTMLElement} field
   */
  collapseSelection(field) {
    if (field.isContentEditable && getSelection()?.rangeCount) getSelection()?.collapseToEnd();
    return {};
  },

  /**
   * Whether nothing outside the field is selected.
   * @param {HTMLElement} field
   */
  holdsSelection(field) {
    const root = /** @type {Document} */ (field.getRootNode());
    if (!field.isContentEditable) return field.isConnected;
    const selection = root.getSelection?.();
    if (!selection || !field.contains(root.activeElement)) return false;
    const letters = (/** @type {string} */ text) => text.replace(/\s/g, "");
    return field.contains(selection.anchorNode) && field.contains(selection.focusNode) ||
      letters(String(selection)) === letters(field.innerText);
  },

  /**
   * The text of an editor in which everything is selected.
   * @param {HTMLElement} field
   */
  selectedText(field) {
    const data = new DataTransfer();
    sendClipboardEvent(field, "copy", data);
    return data.types.includes("text/plain") ? data.getData("text/plain") : fieldText(field);
  },
});
