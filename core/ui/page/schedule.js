// The dialogs that create and approve a routine's schedule, and its status.

import { disableBriefly } from "./click_guard.js";
import { call } from "./daemon_client.js";
import { button, dialog, faint, field, form, h, select } from "./dom.js";
import { language, t } from "./i18n.js";
import { translate } from "./translate.js";

/** @typedef {{ routine: string, project?: string | null, inputs?: Record<string, string> }} ScheduleTarget */

/** @param {ScheduleRequest} schedule @returns {Promise<any>} */
const callSchedule = (schedule) => call("schedule", { schedule });

/** @param {ScheduleTarget} target @param {() => unknown} onChange */
export function openScheduleDialog(target, onChange) {
  const kinds = /** @type {const} */ (["mon-sun", "mon-fri", "sat-sun", "every"]);
  const kind = select(
    kinds.map((kind) => [kind, t(`repeat.${kind}`)]),
    "mon-sun",
  );
  const at = h("input", { type: "time", value: "09:00" });
  const zone = h("input", { value: Intl.DateTimeFormat().resolvedOptions().timeZone });
  const minutes = h("input", { type: "number", min: 1, value: 60 });
  const byClock = h("div", { class: "row" }, field(t("time"), at), field(t("zone"), zone));
  const byInterval = h("div", { class: "row", hidden: true }, field(t("minutes"), minutes));
  kind.addEventListener("change", () => {
    byClock.hidden = kind.value === "every";
    byInterval.hidden = !byClock.hidden;
  });
  const next = async () => {
    const timing = byClock.hidden ? { every: `${minutes.value}m` } : { at: at.value, on: kind.value, zone: zone.value };
    await propose({ ...target, ...timing }, () => (modal.close(), onChange()));
  };
  const submit = h("button", { class: "primary" }, t("review"));
  const modal = dialog(t("schedule"), form(next, field(t("repeats"), kind), byClock, byInterval, submit));
}

/** @param {ScheduleTarget} target @param {() => unknown} onApproved */
async function propose(target, onApproved) {
  /** @type {ScheduleProposal} */
  const { terms, next, when, ...parts } = await callSchedule({ do: "propose", ...target, language });
  const part = (/** @type {keyof typeof parts} */ key) =>
    parts[key].length > 0 &&
    h("section", { class: "lines" }, h("h3", {}, t(`terms.${key}`)), ...parts[key].map((line) => h("p", {}, line)));
  const approve = async () => {
    // The daemon escapes invisible characters in the terms that it sends, so the inputs go back as they were typed.
    await callSchedule({ do: "approve", terms: { ...terms, inputs: target.inputs || terms.inputs } });
    modal.close();
    await onApproved();
  };
  const answers = h("div", { class: "answers" }, button(t("approve"), approve, "primary"));
  const modal = dialog(
    t("approveSchedule", { name: target.routine }),
    part("lines"),
    part("sites"),
    part("accounts"),
    part("lasting") || h("p", {}, t("noScheduledWrites")),
    part("asking"),
    part("masked"),
    part("varying"),
    h("p", {}, t("firstRun", { when, next: translate(next), project: terms.project || t("noPolicy") })),
    faint(t("scheduleHelp")),
    answers,
  );
  disableBriefly(answers);
}

/** @param {ScheduleStatus} schedule @param {() => unknown} onChange @returns {Child[]} */
export function scheduleStatus({ routine, when, next, paused, skipped }, onChange) {
  const change = (/** @type {"pause" | "remove"} */ action) => () =>
    callSchedule({ do: action, routine }).then(onChange);
  return [
    h("h3", {}, t("scheduled")),
    h("p", {}, paused ? when : `${when} · ${t("nextRun")}: ${translate(next)}`),
    paused && h("p", { class: "warning" }, `${t("paused")}: ${translate(paused)}`),
    skipped && faint(`${t("skipped")}: ${translate(skipped)}`),
    h(
      "div",
      { class: "actions" },
      paused ? button(t("resume"), () => propose({ routine }, onChange)) : button(t("pause"), change("pause")),
      button(t("remove"), change("remove")),
    ),
  ];
}
