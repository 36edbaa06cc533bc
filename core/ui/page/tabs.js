// The five tabs of a run's card. Only the one on show is fetched.

import { changeDetector, faint, fill, h } from "./dom.js";
import { call } from "./link.js";
import * as record from "./record.js";
import { fileLine } from "./tests.js";
import { Player } from "./video.js";
import { named, t } from "./words.js";

const NAMES = ["result", "steps", "video", "trace", "sent"];

/** Changes that come closer together than this are fetched as one. */
const REST_MS = 400;

export class Tabs {
  /** @param {string} run */
  constructor(run) {
    this.run = run;
    this.chosen = "result";
    this.player = new Player(run);
    this.isNew = changeDetector();
    this.isFetching = false;
    this.isStale = false;
    this.panel = h("div", { role: "tabpanel", id: `${run}-panel`, tabindex: 0 });
    this.buttons = NAMES.map((name) => {
      const tab = h(
        "button",
        { role: "tab", id: `${run}-${name}`, "aria-controls": this.panel.id },
        named("tab", name),
      );
      tab.addEventListener("click", () => this.choose(name));
      return tab;
    });
    const list = h("div", { role: "tablist" }, ...this.buttons);
    list.addEventListener("keydown", (event) => {
      const at = NAMES.indexOf(this.chosen);
      const next = new Map([
        ["ArrowRight", at + 1],
        ["ArrowLeft", at - 1],
        ["Home", 0],
        ["End", -1],
      ]).get(event.key);
      if (next === undefined) return;
      event.preventDefault();
      const tab = this.buttons[(next + NAMES.length) % NAMES.length];
      tab.focus();
      tab.click();
    });
    this.element = h("div", { class: "tabs" }, list, this.panel);
    this.mark();
  }

  /** @param {string} name */
  choose(name) {
    this.chosen = name;
    this.mark();
    this.draw();
  }

  mark() {
    this.buttons.forEach((tab, at) => {
      tab.setAttribute("aria-selected", String(NAMES[at] === this.chosen));
      tab.tabIndex = NAMES[at] === this.chosen ? 0 : -1;
    });
    this.panel.setAttribute("aria-labelledby", `${this.run}-${this.chosen}`);
  }

  async refresh() {
    this.isStale = true;
    if (this.isFetching) return;
    this.isFetching = true;
    while (this.isStale) {
      this.isStale = false;
      await this.draw();
      await new Promise((resolve) => setTimeout(resolve, REST_MS));
    }
    this.isFetching = false;
  }

  async draw() {
    const { chosen } = this;
    const [data, children] = await this.fetch().catch(
      (error) => /** @type {const} */ ([error.message, () => [faint(error.message)]]),
    );
    if (chosen === this.chosen && this.isNew([chosen, data])) fill(this.panel, ...children());
  }

  /** @returns {Promise<[unknown, () => Child[]]>} */
  async fetch() {
    const { run, chosen } = this;
    if (chosen === "video") {
      const hasVideo = await this.player.load();
      return [hasVideo, () => [hasVideo && this.player.element, faint(t("videoKept"))]];
    }
    if (chosen === "trace" || chosen === "sent") {
      /** @type {Requests} */
      const found = await call("requests", { run, writes: chosen === "sent" });
      const file = () => chosen === "trace" && found.trace && fileLine(run, found.trace);
      return [found, () => [file(), ...record[chosen](found)]];
    }
    /** @type {RunReport} */
    const report = await call("report", { run });
    return [report, () => (chosen === "steps" ? record.steps(report) : record.result(report))];
  }
}
