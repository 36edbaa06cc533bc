// A desktop's live view. noVNC runs in a frame with no origin, and this carries its bytes.

import { button, byId, dialog, faint, field, fill, form, h } from "./dom.js";
import { call, say } from "./link.js";
import { t } from "./words.js";

/** noVNC sends less than this at a time. */
const MAX_PIECE = 1 << 16;

/** @type {WeakMap<object, DesktopView>} */
const views = new WeakMap();

addEventListener("message", ({ source, data }) => source && views.get(source)?.hearFrame(data));

export class DesktopView {
  /** @param {string} run @param {() => void} leave */
  constructor(run, leave) {
    this.run = run;
    this.leave = leave;
    this.bar = h("div", { class: "window-bar" });
    this.screen = h("div", { class: "screen" }, h("p", { class: "empty" }, t("noPicture")));
    this.element = h("div", { class: "live" }, this.bar, this.screen);
    this.hand = h("iframe");
    /** @type {{ app: string, is: string }[]} */
    this.apps = [];
    /**
     * What has come before the frame was ready.
     * @type {ToFrame[] | null}
     */
    this.early = [];
    this.isOperated = false;
    this.draw();
  }

  /** @param {News} news */
  hear({ viewer, apps, vnc }) {
    if (viewer) {
      const hadFocus = document.activeElement === this.hand;
      this.hand = h("iframe", { sandbox: "allow-scripts", title: t("liveView"), src: viewer });
      this.early = [];
      this.apps = apps || [];
      fill(this.screen, this.hand);
      if (this.hand.contentWindow) views.set(this.hand.contentWindow, this);
      this.draw();
      if (hadFocus) this.hand.focus({ preventScroll: true });
    }
    if (vnc) this.post({ bytes: Uint8Array.from(atob(vnc), (it) => it.charCodeAt(0)) });
  }

  /** @param {FromFrame} message */
  hearFrame({ bytes, wish }) {
    if (bytes instanceof Uint8Array && bytes.length <= MAX_PIECE) {
      const piece = { viewer: this.hand.src, bytes: btoa(String.fromCharCode(...bytes)) };
      say({ says: "vnc", run: this.run, piece });
    }
    if (wish === "leave") this.leave();
    if (wish === "stop") byId("stop").click();
    if (wish === "begin") {
      /** @type {ToFrame[]} */
      const early = this.early || [];
      this.early = null;
      early.forEach((message) => this.post(message));
    }
  }

  /** @param {boolean} isOperated */
  setOperated(isOperated) {
    if (isOperated === this.isOperated) return;
    this.isOperated = isOperated;
    this.draw();
  }

  /** @param {ToFrame} message */
  post(message) {
    if (this.early) this.early.push(message);
    else this.hand.contentWindow?.postMessage(message, "*");
  }

  draw() {
    const controls = [
      button(t("openApp"), () => this.askApp(), "plain"),
      button(t("typeText"), () => this.askText(), "plain"),
    ];
    fill(this.bar, h("p", { class: "address" }, t("desktopView")), ...(this.isOperated ? controls : []));
    this.hand.toggleAttribute("inert", !this.isOperated);
    this.post({ isOperated: this.isOperated });
  }

  askApp() {
    const open = (/** @type {string} */ app) => async () => {
      await call("open-app", { run: this.run, app });
      asking.close();
    };
    const asking = dialog(
      t("openApp"),
      h("div", { class: "actions" }, ...this.apps.map(({ app, is }) => button(is || app, open(app)))),
    );
  }

  askText() {
    const text = h("textarea", { required: true, autofocus: true, autocomplete: "off", spellcheck: "false" });
    const type = async () => {
      await call("type-text", { run: this.run, text: text.value });
      asking.close();
    };
    const asking = dialog(
      t("typeText"),
      form(type, field(t("text"), text), faint(t("typeTextMeans")), h("button", { class: "primary" }, t("ok"))),
    );
  }
}
