// A routine's schedule: asking for one, approving it, and how it stands.

import { button, dialog, faint, field, form, h, select } from "./dom.js";
import { call } from "./link.js";
import { disarm } from "./steady.js";
import { language, t } from "./words.js";

/** @typedef {{ routine: string, project?: string | null, inputs?: Record<string, string> }} Wanted */

/** @param {Record<string, unknown>} schedule @returns {Promise<any>} */
const ask = (schedule) => call("schedule", { schedule });

/** @param {Wanted} wanted @param {() => unknown} onChange */
export function askSchedule(wanted, onChange) {
  const kinds = /** @type {const} */ (["mon-sun", "mon-fri", "sat-sun", "every"]);
  const kind = select(
    kinds.map((it) => [it, t(`repeat.${it}`)]),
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
    await propose({ ...wanted, ...timing }, () => (asking.close(), onChange()));
  };
  const submit = h("button", { class: "primary" }, t("review"));
  const asking = dialog(t("schedule"), form(next, field(t("repeats"), kind), byClock, byInterval, submit));
}

/** @param {Wanted} wanted @param {() => unknown} onApproved */
async function propose(wanted, onApproved) {
  /** @type {Proposal} */
  const { terms, next, when, ...parts } = await ask({ do: "propose", ...wanted, language });
  const part = (/** @type {keyof typeof parts} */ key) =>
    parts[key].length > 0 &&
    h("section", { class: "lines" }, h("h3", {}, t(`terms.${key}`)), ...parts[key].map((line) => h("p", {}, line)));
  const approve = async () => {
    // The page's copy has odd characters spelt out, and the inputs must stay as they were typed.
    await ask({ do: "approve", terms: { ...terms, inputs: wanted.inputs || terms.inputs } });
    showing.close();
    await onApproved();
  };
  const answers = h("div", { class: "answers" }, button(t("approve"), approve, "primary"));
  const showing = dialog(
    t("approveSchedule", { name: wanted.routine }),
    part("lines"),
    part("sites"),
    part("accounts"),
    part("lasting") || h("p", {}, t("noLasting")),
    part("asking"),
    part("masked"),
    part("varying"),
    h("p", {}, t("firstOn", { when, next, project: terms.project || t("noPolicy") })),
    faint(t("scheduleMeans")),
    answers,
  );
  disarm(answers);
}

/** @param {Schedule} schedule @param {() => unknown} onChange @returns {Child[]} */
export function scheduleOf({ routine, when, next, paused, skipped }, onChange) {
  const change = (/** @type {string} */ what) => () => ask({ do: what, routine }).then(onChange);
  return [
    h("h3", {}, t("scheduled")),
    h("p", {}, paused ? when : `${when} · ${t("nextRun")}: ${next}`),
    paused && h("p", { class: "warning" }, `${t("paused")}: ${paused}`),
    skipped && faint(`${t("skipped")}: ${skipped}`),
    h(
      "div",
      { class: "actions" },
      paused ? button(t("resume"), () => propose({ routine }, onChange)) : button(t("pause"), change("pause")),
      button(t("remove"), change("remove")),
    ),
  ];
}
