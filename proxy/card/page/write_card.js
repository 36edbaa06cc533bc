// The content of a question about writes or WebSocket messages: each request, and the answers to it.

import { answerHolds, destination, diffBlock, scrollBox, siteOf, verbatim, warning } from "./card_parts.js";
import { disableBriefly } from "./click_guard.js";
import { button, dialog, faint, h } from "./dom.js";
import { fetchDetail } from "./host_page.js";
import { formatSize, t } from "./i18n.js";

/** A longer difference comes after the body, whose first lines have what the agent typed. */
const MAX_LEADING_DIFFERENCE_LINES = 6;

/**
 * @param {ApprovalCard} question
 * @param {(button: HTMLElement, allow: () => unknown) => void} [offerKey] lets a key press the button that allows it
 * @returns {CardContent}
 */
export function writeContent(question, offerKey) {
  const { run, ids, writes, left_out } = question;
  // A card without an action shows only the first write of its group.
  const shown = writes.length > 0 ? writes : [question];
  const isGroup = writes.length === 0 && Boolean(question.group);
  const allow = answerHolds(
    run,
    shown.map(({ id }) => id),
    true,
  );
  const allowButton = button(t("allowOnce"), allow, "primary");
  offerKey?.(allowButton, allow);
  const denyButton = button(t("deny"), answerHolds(run, ids, false));
  const notes = [...new Set(shown.flatMap(whatLaterCovers))].map(faint);
  if (shown.length > 1) {
    // The last of many may be scrolled away, so this line repeats where they all go.
    const targets = [...new Set(shown.map((write) => `${write.method} ${siteOf(write)}`))].join(", ");
    const size = formatSize(shown.reduce((sum, write) => sum + write.size, 0));
    const covered = scrollBox("covered", faint(t("answersAll", { count: shown.length, size, targets })));
    return {
      details: shown.map(oneOfSeveral),
      answers: [allowButton, denyButton, covered],
      notes: [left_out > 0 && warning(t("leftOutWrites", { count: left_out })), ...notes],
    };
  }
  const [write] = shown;
  return {
    details: [...request(write), h("p", {}, wholeRequestButton(write))],
    answers: [
      allowButton,
      allowLaterButton(write, ""),
      denyButton,
      isGroup && button(t("denyRun"), answerHolds(run, [write.id], false, "run")),
      ...lastingButtons(write),
    ],
    notes: [isGroup && faint(t("groupHelp", { count: ids.length })), ...notes],
  };
}

/** @param {HoldView} write */
function oneOfSeveral(write) {
  const answers = h(
    "div",
    { class: "answers" },
    button(t("allowThis"), answerHolds(write.run, [write.id], true), "plain"),
    button(t("denyThis"), answerHolds(write.run, [write.id], false), "plain"),
    allowLaterButton(write, "plain"),
    ...lastingButtons(write),
    wholeRequestButton(write),
  );
  return h("section", { class: write.beacon ? "write beacon" : "write" }, ...request(write), answers);
}

/**
 * Only the body can be scrolled away.
 * @param {HoldView} write
 * @returns {Child[]}
 */
function request(write) {
  const { operation, overrides, secrets, preview, empty_fields, difference } = write;
  const fields = preview && verbatim(preview);
  const lines = difference?.trimEnd() || "";
  const changes = lines && h("div", { class: "difference" }, faint(t("sinceLastWrite")), diffBlock(lines));
  const isBrief = changes && lines.split("\n").length <= MAX_LEADING_DIFFERENCE_LINES;
  const body = isBrief ? [changes, fields && faint(t("wholeBody")), fields] : [fields, changes];
  const emptyFields =
    empty_fields &&
    h(
      "details",
      { class: "empty-fields" },
      h("summary", {}, t("emptyFields", { count: empty_fields.length })),
      scrollBox("field-names", h("p", { class: "path", dir: "ltr" }, empty_fields.join(", "))),
    );
  return [
    destination(write, true),
    operation && scrollBox("operation", h("p", {}, t("operation"), " ", h("strong", {}, operation))),
    overrides && warning(t("overrides", { methods: overrides.join(", ") })),
    write.is_abandoned && warning(t("abandoned")),
    write.repeat_of && warning(t("repeat")),
    secrets && warning(t("secrets", { names: secrets.join(", ") })),
    body.some(Boolean) && scrollBox("shrinks", ...body),
    emptyFields,
    write.preview_truncated && warning(t("partial")),
  ];
}

/** @param {HoldView} write @param {string} className */
function allowLaterButton({ run, id, kind, once_only }, className) {
  const isMessage = kind === "websocket";
  const allow = answerHolds(run, [id], true, isMessage ? "socket" : "run");
  return !once_only && button(t(isMessage ? "allowSocket" : "allowRun"), allow, className);
}

/** @param {HoldView} write */
function whatLaterCovers({ kind, cause, once_only }) {
  if (once_only) return [];
  if (kind === "websocket") return [t(cause ? "socketCoversPage" : "socketCovers")];
  return [t(cause && cause !== "agent" ? "runCoversNoAgent" : "runCovers")];
}

/** @param {HoldView} write */
function lastingButtons(write) {
  const { refusal_pattern, read_pattern } = write;
  return [
    refusal_pattern && button(t("alwaysRefuse"), () => confirmLasting(write, false, refusal_pattern), "plain"),
    read_pattern && button(t("onlyReads"), () => confirmLasting(write, true, read_pattern), "plain"),
  ];
}

/**
 * Shows the exact pattern of a lasting answer, and only then takes it.
 * @param {HoldView} write
 * @param {boolean} allow
 * @param {string} pattern
 */
function confirmLasting({ run, id }, allow, pattern) {
  const label = t(allow ? "onlyReads" : "alwaysRefuse");
  const confirm = async () => {
    await answerHolds(run, [id], allow, "always")();
    modal.close();
  };
  const modal = dialog(
    label,
    h("p", {}, t(allow ? "onlyReadsHelp" : "alwaysRefuseHelp")),
    h("pre", { class: "pattern", dir: "ltr" }, pattern),
    allow && warning(t("onlyReadsWarning")),
    faint(t("lastingHelp")),
    h(
      "div",
      { class: "answers" },
      button(label, confirm, "primary"),
      button(t("cancel"), () => modal.close()),
    ),
  );
  disableBriefly(modal);
}

/** @param {HoldView} write */
function wholeRequestButton({ run, id }) {
  const show = async () => {
    const { url, headers, body, cut } = await fetchDetail(run, id);
    const head = [url, ...headers.map((pair) => pair.join(": "))].join("\n");
    dialog(t("wholeRequest"), faint(t("unmasked")), verbatim(head), verbatim(body), cut && warning(t("bodyTruncated")));
  };
  return button(t("showAll"), show, "plain");
}
