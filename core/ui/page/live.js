// A run's live view, with the parts of a browser's window that the person needs when they operate it.

import { button, changeDetector, dialog, faint, field, fill, form, h } from "./dom.js";
import { handOn } from "./hand.js";
import { call } from "./link.js";
import { t } from "./words.js";

export class LiveView {
  /** @param {string} run @param {() => void} leave */
  constructor(run, leave) {
    this.run = run;
    this.image = h("img", { alt: t("liveView"), hidden: true });
    this.hand = handOn(run, this.image, leave);
    this.blank = h("p", { class: "empty" }, t("noPicture"));
    this.bar = h("div", { class: "window-bar" });
    this.asking = h("div", { class: "page-dialog" });
    this.element = h(
      "div",
      { class: "live" },
      this.bar,
      h("div", { class: "screen" }, this.blank, this.image, this.hand, this.asking),
    );
    /** @type {BrowserWindow} */
    this.window = { tabs: [], current: 0, dialog: null };
    this.isOperated = false;
    this.hasNewDialog = changeDetector();
    this.drawWindow();
  }

  /** @param {News} news */
  hear({ jpeg, window }) {
    if (jpeg) {
      Object.assign(this.image, { src: `data:image/jpeg;base64,${jpeg}`, hidden: false });
      this.blank.remove();
    }
    if (window) {
      this.window = window;
      this.drawWindow();
    }
  }

  /** @param {boolean} isOperated */
  setOperated(isOperated) {
    if (isOperated === this.isOperated) return;
    this.isOperated = isOperated;
    this.drawWindow();
  }

  /** @param {Record<string, unknown>} to */
  steer(to) {
    return call("steer", { run: this.run, to });
  }

  drawWindow() {
    const { tabs, current, dialog: asked } = this.window;
    const here = tabs.find(({ tab }) => tab === current);
    const address = h("p", { class: "address" }, h("strong", {}, here?.site || ""), here?.path, here?.loading && " …");
    const go = (/** @type {string} */ label, /** @type {string} */ command) =>
      button(label, () => this.steer({ command }), "plain");
    const others = tabs.filter(({ tab }) => tab !== current);
    const controls = [
      go(t("back"), "back"),
      go(t("reload"), "refresh"),
      button(t("goTo"), () => this.askUrl(), "plain"),
      ...others.map(({ tab }) => button(t("tab", { tab }), () => this.steer({ command: "tab", tab }), "plain")),
      others.length > 0 && go(t("closeTab"), "close-tab"),
    ];
    fill(this.bar, address, ...(this.isOperated ? controls : []));
    this.hand.hidden = !this.isOperated;
    if (!this.hasNewDialog([asked, this.isOperated])) return;
    const hadFocus = this.element.contains(document.activeElement);
    this.asking.hidden = !asked;
    fill(this.asking, ...(asked ? this.pageDialog(asked) : []));
    if (hadFocus)
      (this.asking.querySelector("input") || this.asking.querySelector("button") || this.hand).focus({
        preventScroll: true,
      });
  }

  /** @param {PageDialog} asked @returns {Child[]} */
  pageDialog({ kind, message, suggested }) {
    const input = h("input", { "aria-label": t("yourAnswer"), autocomplete: "off", value: suggested });
    input.addEventListener("focus", () => input.select());
    const reply = (/** @type {string} */ answer) => () => this.steer({ command: "dialog", answer, text: input.value });
    const answers = h("div", { class: "actions" }, h("button", {}, t("ok")), button(t("cancel"), reply("dismiss")));
    const words = [faint(t("pageSays")), h("pre", {}, message || t("leavePage"))];
    return this.isOperated ? [...words, form(reply("accept"), kind === "prompt" && input, answers)] : words;
  }

  askUrl() {
    const url = h("input", { required: true, autofocus: true, autocomplete: "off" });
    const open = async () => {
      await this.steer({ command: "open", url: url.value });
      asking.close();
    };
    const asking = dialog(
      t("goTo"),
      form(open, field(t("address"), url), h("button", { class: "primary" }, t("open"))),
    );
  }
}
