// The live view of a browser run, with the address bar, tabs, dialogs and popups that the user needs in a takeover.

import { call } from "./daemon_client.js";
import { button, changeDetector, dialog, faint, field, fill, form, h } from "./dom.js";
import { t } from "./i18n.js";
import { popupForm } from "./popups.js";
import { copyOut, inputOverlay } from "./user_input.js";

export class BrowserView {
  /** @param {string} run @param {() => void} leave */
  constructor(run, leave) {
    this.run = run;
    this.image = h("img", { alt: t("liveView"), hidden: true });
    this.inputTarget = inputOverlay(run, this.image, leave);
    this.placeholder = h("p", { class: "empty" }, t("noPicture"));
    this.bar = h("div", { class: "window-bar" });
    this.dialogBox = h("div", { class: "page-dialog" });
    this.element = h(
      "div",
      { class: "live" },
      this.bar,
      h("div", { class: "screen" }, this.placeholder, this.image, this.inputTarget, this.dialogBox),
    );
    /** @type {BrowserWindow} */
    this.window = { tabs: [], current: 0, dialog: null, popup: null };
    this.isOperated = false;
    this.hasNewDialog = changeDetector();
    /** Whether a login's form is shown, and the user has not answered it. */
    this.awaitsLogin = false;
    this.drawWindow();
  }

  /** @param {FeedEvent} event */
  update(event) {
    if (event.type === "frame") {
      Object.assign(this.image, { src: `data:image/jpeg;base64,${event.jpeg}`, hidden: false });
      this.placeholder.remove();
    }
    if (event.type === "window") {
      this.window = event.window;
      this.drawWindow();
    }
  }

  /** @param {boolean} isOperated */
  setOperated(isOperated) {
    if (isOperated === this.isOperated) return;
    this.isOperated = isOperated;
    this.drawWindow();
  }

  /** @param {CallFields<"navigate">["to"]} to */
  runCommand(to) {
    return call("navigate", { run: this.run, to });
  }

  drawWindow() {
    const { tabs, current, dialog: pending } = this.window;
    const popup = this.isOperated && !pending ? this.window.popup : null;
    const currentTab = tabs.find(({ tab }) => tab === current);
    const address = h(
      "p",
      { class: "address" },
      h("strong", {}, currentTab?.site || ""),
      currentTab?.path,
      currentTab?.loading && " …",
    );
    const commandButton = (/** @type {string} */ label, /** @type {string} */ command) =>
      button(label, () => this.runCommand({ command }), "plain");
    const others = tabs.filter(({ tab }) => tab !== current);
    const controls = [
      commandButton(t("back"), "back"),
      commandButton(t("reload"), "refresh"),
      button(t("goTo"), () => this.openUrlDialog(), "plain"),
      button(t("copyOut"), () => copyOut(this.run), "plain"),
      ...others.map(({ tab }) => button(t("tab", { tab }), () => this.runCommand({ command: "tab", tab }), "plain")),
      others.length > 0 && commandButton(t("closeTab"), "close-tab"),
    ];
    fill(this.bar, address, ...(this.isOperated ? controls : []));
    this.inputTarget.hidden = !this.isOperated;
    if (!this.hasNewDialog([pending, popup?.id, this.isOperated])) return;
    const hadFocus = this.element.contains(document.activeElement);
    this.dialogBox.hidden = !pending && !popup;
    fill(this.dialogBox, ...(pending ? this.pageDialog(pending) : []), popup && this.popupForm(popup));
    // If the page takes that form away, the rest of the password must go nowhere.
    if (hadFocus && !this.awaitsLogin) this.focus();
    this.awaitsLogin = popup?.kind === "login";
  }

  /** Gives the keyboard to a dialog or a popup, or else to the page. */
  focus() {
    const control = this.dialogBox.querySelector("input, select, button");
    (control instanceof HTMLElement ? control : this.inputTarget).focus({ preventScroll: true });
  }

  /** @param {Popup} popup */
  popupForm(popup) {
    return popupForm(popup, (answer) => {
      this.awaitsLogin = false;
      return call("answer-popup", { run: this.run, id: popup.id, answer });
    });
  }

  /** @param {PageDialog} pending @returns {Child[]} */
  pageDialog({ kind, message, suggested }) {
    const input = h("input", { "aria-label": t("yourAnswer"), autocomplete: "off", value: suggested });
    input.addEventListener("focus", () => input.select());
    const reply = (/** @type {string} */ answer) => () =>
      this.runCommand({ command: "dialog", answer, text: input.value });
    const answers = h("div", { class: "actions" }, h("button", {}, t("ok")), button(t("cancel"), reply("dismiss")));
    const content = [faint(t("pageSays")), h("pre", {}, message || t("leavePage"))];
    return this.isOperated ? [...content, form(reply("accept"), kind === "prompt" && input, answers)] : content;
  }

  openUrlDialog() {
    const url = h("input", { required: true, autofocus: true, autocomplete: "off" });
    const open = async () => {
      await this.runCommand({ command: "open", url: url.value });
      modal.close();
    };
    const modal = dialog(t("goTo"), form(open, field(t("address"), url), h("button", { class: "primary" }, t("open"))));
  }
}
