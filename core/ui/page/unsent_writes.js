// The writes of a run that were not sent and are no question: those withheld, and those that a page gave up on.

import { call } from "./daemon_client.js";
import { button, changeDetector, faint, fill, h, toast } from "./dom.js";
import { t } from "./i18n.js";

const MAX_DISMISSED = 100;

/** @param {{ method: string, url: string }} write */
const requestLine = ({ method, url }) => h("p", { class: "path", dir: "ltr" }, h("b", {}, method), " ", url);

/** The page's own writes, folded away. */
export class WithheldWrites {
  /** @param {string} run */
  constructor(run) {
    this.run = run;
    this.summary = h("summary");
    this.list = h("ul");
    this.element = h("details", { class: "withheld", hidden: true }, this.summary, faint(t("withheldHelp")), this.list);
    /**
     * A row is kept while its count rises, so that a heartbeat does not replace a button in mid-click.
     * @type {Map<string, { row: HTMLElement, text: HTMLElement }>}
     */
    this.rows = new Map();
    this.isNew = changeDetector();
  }

  /** @param {WithheldView[]} writes */
  show(writes) {
    if (!this.isNew(writes)) return;
    this.element.hidden = writes.length === 0;
    fill(
      this.summary,
      t("withheld", { count: writes.reduce((sum, { count }) => sum + count, 0) }),
      writes.some((write) => write.has_typed_text) && h("span", { class: "warning" }, t("hasTypedText")),
    );
    for (const [id, { row }] of this.rows) {
      if (writes.some((write) => write.id === id)) continue;
      row.remove();
      this.rows.delete(id);
    }
    for (const write of writes) {
      const { text } = this.rows.get(write.id) || this.addRow(write.id);
      const typed = write.has_typed_text && h("span", { class: "warning" }, t("hasTypedText"));
      fill(text, requestLine(write), h("p", { class: "faint" }, t("times", { count: write.count }), typed));
    }
  }

  /** @param {string} id */
  addRow(id) {
    const ask = async () => {
      await call("ask-about-withheld", { run: this.run, id });
      toast(t("willAsk"));
    };
    const text = h("div");
    const entry = { row: h("li", {}, text, button(t("askAboutNext"), ask, "plain")), text };
    this.rows.set(id, entry);
    this.list.append(entry.row);
    return entry;
  }
}

/** @returns {string[]} */
const dismissed = () => (localStorage.getItem("dismissed") || "").split(" ");

/** The writes that their page withdrew while they waited for the user. */
export class GivenUpWrites {
  constructor() {
    this.element = h("div", { class: "given-up", role: "status", hidden: true });
    this.isNew = changeDetector();
  }

  /** @param {HoldView[]} all */
  show(all) {
    const writes = all.filter(({ id }) => !dismissed().includes(id));
    const ids = writes.map(({ id }) => id);
    if (!this.isNew(ids)) return;
    const dismiss = () => {
      localStorage.setItem("dismissed", [...dismissed(), ...ids].slice(-MAX_DISMISSED).join(" "));
      this.show(all);
    };
    this.element.hidden = writes.length === 0;
    const header = h("header", {}, h("p", {}, t("givenUp")), button(t("dismiss"), dismiss, "plain"));
    fill(this.element, ...(writes.length > 0 ? [header, ...writes.map(requestLine)] : []));
  }
}
