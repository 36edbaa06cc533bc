// The card of one run: its live view on one side, and its questions or its record on the other.

import { takeOver } from "./approval_card.js";
import { BrowserView } from "./browser_view.js";
import { call } from "./daemon_client.js";
import { DesktopView } from "./desktop_view.js";
import { button, changeDetector, dialog, faint, field, fill, form, h, toast } from "./dom.js";
import { codeLabel, formatDate, formatDuration, t } from "./i18n.js";
import { openRoutine, saveRoutine, startRepair } from "./routines.js";
import { Tabs } from "./run_tabs.js";
import { share } from "./share.js";
import { commandOf, openNewRunDialog, openTaskDialog, startBrowser, startWorkflow, urlOf } from "./start_run.js";
import { GivenUpWrites, WithheldWrites } from "./unsent_writes.js";

const MAX_NAMED_SITES = 8;

export class RunCard {
  /** @param {RunHeader} run @param {() => void} onToggle */
  constructor(run, onToggle) {
    this.run = run;
    this.onToggle = onToggle;
    this.isExpanded = false;
    /**
     * Whether the user has opened or closed the card. Until they do, the list decides.
     * @type {boolean | null}
     */
    this.wantsExpanded = null;
    this.hasQuestion = false;
    /** Whether to focus the live view as soon as the takeover begins. */
    this.wantsFocus = false;
    this.hasNewHeader = changeDetector();
    this.hasNewRecord = changeDetector();
    this.toggle = button("", () => this.expand((this.wantsExpanded = this.hasQuestion || !this.isExpanded)), "toggle");
    this.stop = button(t("stop"), () => call("stop", { run: run.run }), "stop quiet");
    this.plan = h("dl", { class: "plan" });
    this.hint = h("p", { class: "hint" });
    this.actions = h("div", { class: "actions" });
    const View = run.feature === "desktop" ? DesktopView : BrowserView;
    this.live = new View(run.run, () => this.actions.querySelector("button")?.focus());
    this.tabs = new Tabs(run.run);
    this.questions = h("div", { class: "questions" });
    this.withheld = new WithheldWrites(run.run);
    this.givenUp = new GivenUpWrites();
    this.body = h(
      "div",
      { class: "body", hidden: true },
      h("div", { class: "side" }, this.questions, this.givenUp.element),
      h("div", { class: "view" }, this.live.element, this.hint, this.actions, this.plan, this.withheld.element),
      this.tabs.element,
    );
    this.element = h("article", { class: "run" }, h("header", {}, h("h3", {}, this.toggle), this.stop), this.body);
  }

  /** @param {boolean} isExpanded */
  expand(isExpanded) {
    this.toggle.setAttribute("aria-expanded", String(isExpanded));
    if (isExpanded === this.isExpanded) return;
    this.isExpanded = isExpanded;
    if (this.body.contains(document.activeElement)) this.toggle.focus({ preventScroll: true });
    this.body.hidden = !isExpanded;
    if (isExpanded) this.tabs.refresh();
    this.onToggle();
  }

  /** @param {RunHeader} run */
  show(run) {
    if (run.ended && !this.run.ended) this.wantsExpanded = null;
    this.run = run;
    this.withheld.show(run.withheld);
    this.givenUp.show(run.given_up);
    const isOperated = run.state === "takeover";
    if (this.hasNewHeader([run.state, run.plan, run.ended])) {
      const hadFocus = this.element.contains(document.activeElement);
      this.element.dataset.state = run.state;
      this.element.classList.toggle("ended", run.ended !== null);
      this.element.setAttribute("aria-label", `${run.name}: ${urlOf(run)}`);
      fill(
        this.toggle,
        h(
          "span",
          { class: "state" },
          run.state === "running" ? codeLabel("running", run.feature) : codeLabel("state", run.state),
        ),
        h("span", { class: "asked" }, urlOf(run).replace(/^https:\/\//, "")),
        h("span", { class: "faint", title: run.asked_by }, run.name, h("time", {}, ` · ${formatDate(run.started)}`)),
      );
      fill(this.plan, ...planOf(run));
      this.stop.hidden = run.ended !== null;
      this.live.element.hidden = run.ended !== null || ["test", "mend"].includes(run.feature);
      this.live.setOperated(isOperated);
      const hint = run.feature === "desktop" ? "operatingDesktop" : "operating";
      this.hint.textContent = isOperated ? t(hint, { time: formatDuration((run.hold_seconds || 0) * 1000) }) : "";
      // A different button may replace the focused one, and must not receive a keypress that was meant for it.
      if (this.actions.contains(document.activeElement)) this.toggle.focus({ preventScroll: true });
      fill(this.actions, ...this.buttons());
      if (hadFocus && document.activeElement?.closest("[hidden]")) this.toggle.focus({ preventScroll: true });
    }
    if (isOperated && this.wantsFocus) {
      this.wantsFocus = false;
      this.live.focus();
    }
    if (this.hasNewRecord([run.state, run.revision, run.ended]) && this.isExpanded) this.tabs.refresh();
  }

  /** @returns {Child[]} */
  buttons() {
    const { run, name, project, ended, state, plan, feature, routine, asked } = this.run;
    if (["site", "repair", "test", "mend"].includes(feature)) return [button(t("share"), () => share(run))];
    const again = (/** @type {boolean} */ by_hand) => () =>
      plan.had_query
        ? openNewRunDialog(this.run, by_hand)
        : startBrowser({ url: urlOf(this.run), name, project, by_hand });
    if (state === "takeover") {
      return [
        button(t("giveBack"), () => call("give-back", { run }), "primary"),
        feature !== "desktop" && button(t("saveLogin"), () => saveLogin(run)),
        button(t("finish"), () => call("finish", { run })),
      ];
    }
    const canSave = state === "done" || (feature === "browse" && ["running", "stopped"].includes(state));
    const saveButton = canSave && !routine && button(t("saveRoutine"), () => saveRoutine(this.run));
    // A task with masked parts cannot run as it is, so the user edits it first.
    const repeatTask = () =>
      asked.includes("[masked]")
        ? openTaskDialog(this.run)
        : startWorkflow({ command: commandOf(this.run), task: asked }, project);
    if (feature !== "browse") {
      return [
        !ended && button(t("byHand"), () => takeOver(run)),
        ended && !routine && button(t("again"), repeatTask),
        routine
          ? button(t("openRoutine"), () => openRoutine(routine, project))
          : button(t("editAgain"), () => openTaskDialog(this.run)),
        feature === "routine" && state === "failed" && button(t("repair"), () => startRepair(this.run)),
        saveButton,
        button(t("share"), () => share(run)),
      ];
    }
    return [
      button(t("byHand"), ended ? again(true) : () => takeOver(run)),
      button(t("again"), again(false)),
      button(t("editAgain"), () => openNewRunDialog(this.run)),
      saveButton,
      button(t("share"), () => share(run)),
      !ended && button(t("finish"), () => call("finish", { run })),
    ];
  }
}

/** @param {RunHeader} run */
function planOf({ plan: { sites = [], apps = [], unasked = [], said } }) {
  const list = (/** @type {string[]} */ all) =>
    all.slice(0, MAX_NAMED_SITES).join(", ") + (all.length > MAX_NAMED_SITES ? ", …" : "");
  const writes = unasked.length > 0 ? t("writesAllowedOn", { sites: list(unasked) }) : t("writesNeedApproval");
  const parts = [
    [t("sites"), list(sites)],
    [t("apps"), list(apps)],
    [t("writes"), writes],
  ].filter(([, value]) => value);
  const modelPlan = said && h("div", { class: "model-plan" }, h("dt", {}, t("modelsPlan")), h("dd", {}, said));
  return [...parts.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))), modelPlan];
}

/** @param {string} run */
async function saveLogin(run) {
  /** @type {SettingsView} */
  const { accounts } = await call("settings");
  const name = h("input", { required: true, autofocus: true, autocomplete: "off", maxlength: 64 });
  const submit = h("button", { class: "primary" }, t("save"));
  name.addEventListener("input", () => {
    submit.textContent = t(accounts.some((account) => account.name === name.value.trim()) ? "replace" : "save");
  });
  const save = async () => {
    /** @type {SavedAccount} */
    const { store, unsaved } = await call("save-account", { run, name: name.value });
    modal.close();
    const lacks = unsaved.length > 0 ? ` ${t("unsavedDatabases", { names: unsaved.join(", ") })}` : "";
    toast(t("savedIn", { place: codeLabel("store", store) }) + lacks, unsaved.length > 0);
  };
  const modal = dialog(t("saveLogin"), form(save, field(t("name"), name), faint(t("accountHelp")), submit));
}
