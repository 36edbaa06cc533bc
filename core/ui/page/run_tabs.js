// The five tabs of a run's card. Only the selected tab is fetched.

import { call } from "./daemon_client.js";
import { changeDetector, faint, fill, h } from "./dom.js";
import { codeLabel, t } from "./i18n.js";
import * as render from "./run_report.js";
import { fileLine } from "./test_results.js";
import { Player } from "./video_player.js";

const NAMES = ["result", "steps", "video", "trace", "sent"];

/** The shortest time between two fetches. */
const MIN_REFRESH_INTERVAL_MS = 400;

export class Tabs {
  /** @param {string} run */
  constructor(run) {
    this.run = run;
    this.selected = "result";
    this.player = new Player(run);
    this.isNew = changeDetector();
    this.isFetching = false;
    this.isStale = false;
    this.panel = h("div", { role: "tabpanel", id: `${run}-panel`, tabindex: 0 });
    this.buttons = NAMES.map((name) => {
      const tab = h(
        "button",
        { role: "tab", id: `${run}-${name}`, "aria-controls": this.panel.id },
        codeLabel("tab", name),
      );
      tab.addEventListener("click", () => this.select(name));
      return tab;
    });
    const list = h("div", { role: "tablist" }, ...this.buttons);
    list.addEventListener("keydown", (event) => {
      const index = NAMES.indexOf(this.selected);
      const next = new Map([
        ["ArrowRight", index + 1],
        ["ArrowLeft", index - 1],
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
    this.markSelected();
  }

  /** @param {string} name */
  select(name) {
    this.selected = name;
    this.markSelected();
    this.draw();
  }

  markSelected() {
    this.buttons.forEach((tab, index) => {
      tab.setAttribute("aria-selected", String(NAMES[index] === this.selected));
      tab.tabIndex = NAMES[index] === this.selected ? 0 : -1;
    });
    this.panel.setAttribute("aria-labelledby", `${this.run}-${this.selected}`);
  }

  async refresh() {
    this.isStale = true;
    if (this.isFetching) return;
    this.isFetching = true;
    while (this.isStale) {
      this.isStale = false;
      await this.draw();
      await new Promise((resolve) => setTimeout(resolve, MIN_REFRESH_INTERVAL_MS));
    }
    this.isFetching = false;
  }

  async draw() {
    const { selected } = this;
    const [data, children] = await this.fetch().catch(
      (error) => /** @type {const} */ ([error.message, () => [faint(error.message)]]),
    );
    if (selected === this.selected && this.isNew([selected, data])) fill(this.panel, ...children());
  }

  /** @returns {Promise<[unknown, () => Child[]]>} */
  async fetch() {
    const { run, selected } = this;
    if (selected === "video") {
      const hasVideo = await this.player.load();
      return [hasVideo, () => [hasVideo && this.player.element, faint(t("videoKept"))]];
    }
    if (selected === "trace" || selected === "sent") {
      /** @type {RequestLog} */
      const log = await call("requests", { run, filter: selected === "sent" ? "writes" : "all" });
      const file = () => selected === "trace" && log.trace && fileLine(run, log.trace);
      return [log, () => [file(), ...render[selected](log)]];
    }
    /** @type {RunReport} */
    const report = await call("report", { run });
    return [report, () => (selected === "steps" ? render.steps(report) : render.result(report))];
  }
}
