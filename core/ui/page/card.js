// The card of one run.

import { askAgain, askInWords, commandOf, launch, start, urlOf } from "./ask.js";
import { DesktopView } from "./desktop.js";
import { button, changeDetector, dialog, faint, field, fill, form, h, toast } from "./dom.js";
import { call } from "./link.js";
import { LiveView } from "./live.js";
import { takeOver } from "./question.js";
import { askRepair, openRoutine, saveRoutine } from "./routines.js";
import { share } from "./share.js";
import { Tabs } from "./tabs.js";
import { date, named, span, t } from "./words.js";

const MAX_NAMED_SITES = 8;

export class RunCard {
  /** @param {Run} run @param {() => void} onToggle */
  constructor(run, onToggle) {
    this.run = run;
    this.onToggle = onToggle;
    this.isExpanded = false;
    /** Whether the person is on their way to operate it. */
    this.wantsFocus = false;
    this.hasNewHead = changeDetector();
    this.hasNewRecord = changeDetector();
    this.toggle = button("", () => this.expand(!this.isExpanded), "toggle");
    this.stop = button(t("stop"), () => call("stop", { run: run.run }), "stop quiet");
    this.plan = h("dl", { class: "plan" });
    this.hint = h("p", { class: "hint" });
    this.actions = h("div", { class: "actions" });
    const View = run.feature === "desktop" ? DesktopView : LiveView;
    this.live = new View(run.run, () => this.actions.querySelector("button")?.focus());
    this.tabs = new Tabs(run.run);
    this.body = h("div", { class: "body" }, this.plan, this.live.element, this.hint, this.actions, this.tabs.element);
    this.element = h("article", { class: "run" }, h("header", {}, h("h3", {}, this.toggle), this.stop), this.body);
  }

  /** @param {boolean} isExpanded */
  expand(isExpanded) {
    this.isExpanded = isExpanded;
    this.toggle.setAttribute("aria-expanded", String(isExpanded));
    this.body.hidden = !isExpanded;
    if (isExpanded) this.tabs.refresh();
    this.onToggle();
  }

  /** @param {Run} run */
  show(run) {
    this.run = run;
    const isOperated = run.state === "takeover";
    if (this.hasNewHead([run.state, run.plan, run.ended])) {
      const hadFocus = this.element.contains(document.activeElement);
      this.element.dataset.state = run.state;
      this.element.setAttribute("aria-label", `${run.name}: ${urlOf(run)}`);
      fill(
        this.toggle,
        h(
          "span",
          { class: "state" },
          run.state === "running" ? named("running", run.feature) : named("state", run.state),
        ),
        h("span", { class: "asked" }, urlOf(run).replace(/^https:\/\//, "")),
        h("span", { class: "faint", title: run.asked_by }, `${run.name} · ${date(run.started)}`),
      );
      fill(this.plan, ...planOf(run));
      this.stop.hidden = run.ended !== null;
      this.live.element.hidden = run.ended !== null || ["test", "mend"].includes(run.feature);
      this.live.setOperated(isOperated);
      const hint = run.feature === "desktop" ? "operatingDesktop" : "operating";
      this.hint.textContent = isOperated ? t(hint, { time: span(run.patience || 0) }) : "";
      // Another button may now stand where the focus was, and must not get a key that was meant for the old one.
      if (this.actions.contains(document.activeElement)) this.toggle.focus({ preventScroll: true });
      fill(this.actions, ...this.buttons());
      if (hadFocus && document.activeElement?.closest("[hidden]")) this.toggle.focus({ preventScroll: true });
    }
    if (isOperated && this.wantsFocus) {
      this.wantsFocus = false;
      this.element.scrollIntoView({ block: "start" });
      this.live.hand.focus({ preventScroll: true });
    }
    if (this.hasNewRecord([run.state, run.revision, run.ended]) && this.isExpanded) this.tabs.refresh();
  }

  /** @returns {Child[]} */
  buttons() {
    const { run, name, project, ended, state, plan, feature, routine, asked } = this.run;
    if (["site", "repair", "test", "mend"].includes(feature)) return [button(t("share"), () => share(run))];
    const again = (/** @type {boolean} */ by_hand) => () =>
      plan.had_query ? askAgain(this.run, by_hand) : start({ url: urlOf(this.run), name, project, by_hand });
    if (state === "takeover") {
      return [
        button(t("giveBack"), () => call("give-back", { run }), "primary"),
        feature !== "desktop" && button(t("saveLogin"), () => saveLogin(run)),
        button(t("finish"), () => call("finish", { run })),
      ];
    }
    const canSave = state === "done" || (feature === "browse" && ["running", "stopped"].includes(state));
    const saving = canSave && !routine && button(t("saveRoutine"), () => saveRoutine(this.run));
    // The person must put back what the records have masked.
    const repeatTask = () =>
      asked.includes("[masked]")
        ? askInWords(this.run)
        : launch({ command: commandOf(this.run), task: asked }, project);
    if (feature !== "browse") {
      return [
        !ended && button(t("byHand"), () => takeOver(run)),
        ended && !routine && button(t("again"), repeatTask),
        routine
          ? button(t("openRoutine"), () => openRoutine(routine, project))
          : button(t("editAgain"), () => askInWords(this.run)),
        feature === "routine" && state === "failed" && button(t("repair"), () => askRepair(this.run)),
        saving,
        button(t("share"), () => share(run)),
      ];
    }
    return [
      button(t("byHand"), ended ? again(true) : () => takeOver(run)),
      button(t("again"), again(false)),
      button(t("editAgain"), () => askAgain(this.run)),
      saving,
      button(t("share"), () => share(run)),
      !ended && button(t("finish"), () => call("finish", { run })),
    ];
  }
}

/** @param {Run} run */
function planOf({ plan: { sites = [], apps = [], unasked = [], said } }) {
  const list = (/** @type {string[]} */ all) =>
    all.slice(0, MAX_NAMED_SITES).join(", ") + (all.length > MAX_NAMED_SITES ? ", …" : "");
  const lasting = unasked.length > 0 ? t("lastingUnasked", { sites: list(unasked) }) : t("lastingAsked");
  const parts = [
    [t("sites"), list(sites)],
    [t("apps"), list(apps)],
    [t("lasting"), lasting],
  ].filter(([, value]) => value);
  const stated = said && h("div", { class: "said" }, h("dt", {}, t("modelsPlan")), h("dd", {}, said));
  return [...parts.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))), stated];
}

/** @param {string} run */
async function saveLogin(run) {
  /** @type {{ accounts: Account[] }} */
  const { accounts } = await call("settings");
  const name = h("input", { required: true, autofocus: true, autocomplete: "off", maxlength: 64 });
  const submit = h("button", { class: "primary" }, t("save"));
  name.addEventListener("input", () => {
    submit.textContent = t(accounts.some((it) => it.name === name.value.trim()) ? "replace" : "save");
  });
  const save = async () => {
    /** @type {{ store: string }} */
    const { store } = await call("save-account", { run, name: name.value });
    asking.close();
    toast(t("savedIn", { place: named("store", store) }));
  };
  const asking = dialog(t("saveLogin"), form(save, field(t("accountName"), name), faint(t("accountMeans")), submit));
}
