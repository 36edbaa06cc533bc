// Describes and answers the pickers that Chromium draws outside the page: drop-down lists, calendars and colours.

/* global DETACHED, dispatchChange, hb */

Object.assign(hb, {
  /**
   * The control whose picker is open, in the same document or shadow root as the node.
   * @param {Node} node
   */
  openPicker(node) {
    const control = /** @type {Document | ShadowRoot} */ (node.getRootNode()).querySelector("select:open, input:open");
    const isDrawnInPage = control && getComputedStyle(control, "::picker(select)").appearance === "base-select";
    return isDrawnInPage ? null : control;
  },

  /** @param {HTMLInputElement | HTMLSelectElement} control */
  describePicker(control) {
    if (control instanceof HTMLInputElement) {
      const { type, value, min, max, step } = control;
      return { type, value, min, max, step };
    }
    const shown = [...control.options].filter((option) => getComputedStyle(option).display !== "none");
    const options = shown.map((option) => ({
      value: String(option.index),
      label: [option.closest("optgroup")?.label, option.label].filter(Boolean).join(": "),
      isDisabled: option.matches(":disabled"),
    }));
    return { type: "select", value: String(control.selectedIndex), options };
  },

  /** @param {Element} control */
  isPickerOpen: (control) => control.matches(":open"),

  /** @param {HTMLInputElement | HTMLSelectElement} control @param {string} value For a list, the option's index. */
  pick(control, value) {
    if (!control.isConnected) return DETACHED;
    const property = control instanceof HTMLSelectElement ? "selectedIndex" : "value";
    if (String(Reflect.get(control, property)) === value) return {};
    Reflect.set(control, property, value);
    dispatchChange(control);
    return {};
  },
});
