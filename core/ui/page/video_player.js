// Plays a run's video frame by frame, because browsers cannot play Motion JPEG in Matroska.

import { call } from "./daemon_client.js";
import { button, h, withErrorToast } from "./dom.js";
import { formatDuration, t } from "./i18n.js";

/** Longer gaps between two frames are shortened to this. */
const MAX_PAUSE_MS = 1000;

export class Player {
  /** @param {string} run */
  constructor(run) {
    this.run = run;
    /** @type {FramePosition[]} */
    this.frames = [];
    this.timer = 0;
    this.image = h("img", { alt: t("tab.video") });
    this.position = h("input", { type: "range", min: 0, max: 0, value: 0, "aria-label": t("position") });
    this.time = h("span", { class: "faint" });
    this.toggle = button(t("play"), () => (this.timer ? this.pause() : this.play()));
    this.position.addEventListener("input", () => withErrorToast(() => this.draw()));
    const controls = h("div", { class: "actions" }, this.toggle, this.position, this.time);
    this.element = h("div", { class: "player" }, h("div", { class: "screen" }, this.image), controls);
  }

  /** Loads the frame index, and returns whether there is anything to play. */
  async load() {
    /** @type {VideoIndex} */
    const { frames } = await call("video", { run: this.run });
    const isFirst = this.frames.length === 0;
    this.frames = frames;
    this.position.max = String(frames.length - 1);
    if (isFirst && frames.length > 0) await this.draw();
    return frames.length > 0;
  }

  async draw() {
    const index = this.position.valueAsNumber;
    const { ms, at, size } = this.frames[index];
    /** @type {FrameImage} */
    const { jpeg } = await call("frame", { run: this.run, at, size });
    if (index !== this.position.valueAsNumber) return;
    this.image.src = `data:image/jpeg;base64,${jpeg}`;
    this.time.textContent = `${formatDuration(ms)} / ${formatDuration(this.frames[this.frames.length - 1].ms)}`;
  }

  play() {
    if (this.position.value === this.position.max) this.position.value = "0";
    this.toggle.textContent = t("pause");
    this.advance();
  }

  advance() {
    withErrorToast(() => this.draw());
    const [now, next] = this.frames.slice(this.position.valueAsNumber);
    if (!next) return this.pause();
    this.timer = setTimeout(
      () => {
        if (!this.element.isConnected) return this.pause();
        this.position.stepUp();
        this.advance();
      },
      Math.min(next.ms - now.ms, MAX_PAUSE_MS),
    );
  }

  pause() {
    clearTimeout(this.timer);
    this.timer = 0;
    this.toggle.textContent = t("play");
  }
}
