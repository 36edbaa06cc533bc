// The live view of a desktop run. noVNC runs in a sandboxed frame, whose VNC traffic is relayed over the feed.

import { onKeyInFrame } from "./answer_key.js";
import { call, sendToFeed } from "./daemon_client.js";
import { button, byId, dialog, faint, field, fill, form, h } from "./dom.js";
import { t } from "./i18n.js";

/** An upper bound on one message from noVNC. */
const MAX_CHUNK_BYTES = 1 << 16;

/** @type {WeakMap<object, DesktopView>} */
const views = new WeakMap();

addEventListener("message", ({ source, data }) => source && views.get(source)?.onFrameMessage(data));

export class DesktopView {
  /** @param {string} run @param {() => void} leave */
  constructor(run, leave) {
    this.run = run;
    this.leave = leave;
    this.bar = h("div", { class: "window-bar" });
    this.screen = h("div", { class: "screen" }, h("p", { class: "empty" }, t("noPicture")));
    this.element = h("div", { class: "live" }, this.bar, this.screen);
    this.inputTarget = h("iframe");
    /** @type {DesktopApp[]} */
    this.apps = [];
    /**
     * Messages that wait for the frame to load, or null once it has.
     * @type {ToFrame[] | null}
     */
    this.backlog = [];
    this.isOperated = false;
    this.draw();
  }

  /** @param {FeedEvent} event */
  update(event) {
    if (event.type === "viewer") {
      const hadFocus = document.activeElement === this.inputTarget;
      this.inputTarget = h("iframe", { sandbox: "allow-scripts", title: t("liveView"), src: event.url });
      this.backlog = [];
      this.apps = event.apps;
      fill(this.screen, this.inputTarget);
      if (this.inputTarget.contentWindow) views.set(this.inputTarget.contentWindow, this);
      this.draw();
      if (hadFocus) this.focus();
    }
    if (event.type === "vnc")
      this.post({ bytes: Uint8Array.from(atob(event.bytes), (character) => character.charCodeAt(0)) });
  }

  /** @param {FromFrame} message */
  onFrameMessage({ bytes, signal }) {
    if (bytes instanceof Uint8Array && bytes.length <= MAX_CHUNK_BYTES) {
      const chunk = { viewer: this.inputTarget.src, bytes: btoa(String.fromCharCode(...bytes)) };
      sendToFeed({ type: "vnc", run: this.run, chunk });
    }
    if (signal === "leave") this.leave();
    if (signal === "stop") byId("stop").click();
    if (signal === "answer-key") onKeyInFrame(this.inputTarget);
    if (signal === "ready") {
      /** @type {ToFrame[]} */
      const backlog = this.backlog || [];
      this.backlog = null;
      backlog.forEach((message) => this.post(message));
    }
  }

  focus() {
    this.inputTarget.focus({ preventScroll: true });
  }

  /** @param {boolean} isOperated */
  setOperated(isOperated) {
    if (isOperated === this.isOperated) return;
    this.isOperated = isOperated;
    this.draw();
  }

  /** @param {ToFrame} message */
  post(message) {
    if (this.backlog) this.backlog.push(message);
    else this.inputTarget.contentWindow?.postMessage(message, "*");
  }

  draw() {
    const controls = [
      button(t("openApp"), () => this.openAppDialog(), "plain"),
      button(t("typeText"), () => this.openTextDialog(), "plain"),
    ];
    fill(this.bar, h("p", { class: "address" }, t("desktopView")), ...(this.isOperated ? controls : []));
    this.inputTarget.toggleAttribute("inert", !this.isOperated);
    this.post({ isOperated: this.isOperated });
  }

  openAppDialog() {
    const open = (/** @type {string} */ app) => async () => {
      await call("open-app", { run: this.run, app });
      modal.close();
    };
    const modal = dialog(
      t("openApp"),
      h("div", { class: "actions" }, ...this.apps.map(({ name, title }) => button(title || name, open(name)))),
    );
  }

  openTextDialog() {
    const text = h("textarea", { required: true, autofocus: true, autocomplete: "off", spellcheck: "false" });
    const type = async () => {
      await call("type-text", { run: this.run, text: text.value });
      modal.close();
    };
    const modal = dialog(
      t("typeText"),
      form(type, field(t("text"), text), faint(t("typeTextHelp")), h("button", { class: "primary" }, t("ok"))),
    );
  }
}
