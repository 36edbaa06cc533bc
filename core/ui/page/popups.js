// The controls that stand in for a run's popups during a takeover: a login, a file chooser, a list and a picker.

import { button, faint, field, form, h, withErrorToast } from "./dom.js";
import { t } from "./i18n.js";

/** The daemon's limit, which is checked here too, before a large file is read. */
const MAX_UPLOAD_BYTES = 64 << 20;
const MAX_VISIBLE_OPTIONS = 10;
const PICKER_TYPES = ["color", "date", "datetime-local", "month", "time", "week"];

/** @typedef {(answer: PopupAnswer) => Promise<unknown>} SendAnswer */

/** @param {Popup} popup @param {SendAnswer} send @returns {HTMLFormElement} */
export function popupForm(popup, send) {
  const { submit, children } =
    popup.kind === "login" ? login(send) : popup.kind === "files" ? files(popup.multiple, send) : picker(popup, send);
  const cancel = () => send({ kind: "cancel" });
  const heading = faint(t(`popup.${popup.kind}`, { site: popup.site }));
  const actions = h("div", { class: "actions" }, h("button", {}, t("ok")), button(t("cancel"), cancel));
  const element = form(submit, heading, ...children, actions);
  element.addEventListener("keydown", (event) => event.key === "Escape" && withErrorToast(cancel));
  return element;
}

/** @param {SendAnswer} send */
function login(send) {
  // A password manager must not save a site's login under this page's address.
  const user = h("input", { autocomplete: "off" });
  const password = h("input", { type: "password", autocomplete: "off" });
  return {
    submit: () => send({ kind: "login", user: user.value, password: password.value }),
    children: [field(t("userName"), user), field(t("password"), password)],
  };
}

/** @param {boolean} multiple @param {SendAnswer} send */
function files(multiple, send) {
  const input = h("input", { type: "file", multiple, required: true, "aria-label": t("chooseFiles") });
  const submit = async () => {
    const chosen = [...(input.files || [])];
    if (chosen.reduce((sum, file) => sum + file.size, 0) > MAX_UPLOAD_BYTES) throw new Error(t("uploadTooLarge"));
    const encode = async (/** @type {File} */ file) => ({ name: file.name, base64: await base64Of(file) });
    await send({ kind: "files", files: await Promise.all(chosen.map(encode)) });
  };
  return { submit, children: [input] };
}

/** @param {Picker} picker @param {SendAnswer} send */
function picker({ type, value, min, max, step, options }, send) {
  const option = (/** @type {PickerOption} */ shown) =>
    h("option", { value: shown.value, disabled: shown.isDisabled, selected: shown.value === value }, shown.label);
  const size = Math.max(2, Math.min(options.length, MAX_VISIBLE_OPTIONS));
  const control = PICKER_TYPES.includes(type)
    ? h("input", { type, value, min, max, step })
    : h("select", { size, required: true }, ...options.map(option));
  control.setAttribute("aria-label", t("yourAnswer"));
  const submit = () => send({ kind: "picker", value: control.value });
  control.addEventListener("click", ({ target }) => {
    if (target instanceof HTMLOptionElement && !target.disabled) withErrorToast(submit);
  });
  return { submit, children: [control] };
}

/** @param {Blob} blob @returns {Promise<string>} */
function base64Of(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).replace(/^.*,/, ""));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
