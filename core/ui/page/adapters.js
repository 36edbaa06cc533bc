// Site adapters: the approval card, the grant button, and the list of approvals in the settings.

import { diffBlock, scrollBox, verbatim } from "./card_parts.js";
import { call } from "./daemon_client.js";
import { button, dialog, faint, fill, h, table, toast } from "./dom.js";
import { formatSize, t } from "./i18n.js";

/** @param {Grant} grant */
function grantText({ kind, target }) {
  if (kind === "host") return t("grantHost", { target });
  return kind === "account" ? t("grantAccount", { target }) : t("grantWrite", { kind, target });
}

/**
 * @param {ApprovalCard} question
 * @param {AdapterReview} review
 * @returns {CardContent}
 */
export function adapterApproval(
  { id, size: bytes },
  { name, source, file, domain, read_only, was_read_only, code, changes },
) {
  const answerWith = (/** @type {boolean} */ allow) => () => call("answer-question", { id, allow });
  const details = [
    h("div", { class: "destination" }, h("strong", {}, name), h("p", { class: "path" }, file)),
    h("p", {}, t("adapterFacts", { source, domain: domain || "about:blank" })),
    h(
      "p",
      { class: !read_only && "warning" },
      t(read_only ? "adapterReads" : was_read_only ? "adapterNowWrites" : "adapterWrites"),
    ),
    changes !== null && h("p", { class: "warning" }, t("adapterChanged")),
    scrollBox("shrinks", changes === null ? verbatim(code) : diffBlock(changes)),
    faint(t("reviewAll", { lines: code.trimEnd().split("\n").length, size: formatSize(bytes) })),
    h("p", {}, button(t("showCode"), () => dialog(name, verbatim(code)), "plain")),
  ];
  return {
    details,
    answers: [button(t("approve"), answerWith(true), "primary"), button(t("deny"), answerWith(false))],
  };
}

/**
 * The description of the grants that a card offers, and the button that grants them.
 * @param {ApprovalCard} question
 * @returns {[Child, Child]}
 */
export function grantOffer({ run, adapter, grants }) {
  if (!adapter || grants.length === 0) return [null, null];
  const grant = async () => {
    await call("grant", { run, ids: grants.map(({ id }) => id) });
    toast(t("granted"));
  };
  const what = grants.map(grantText).join("; ");
  return [faint(t("grantHelp", { adapter, what })), button(t("grant"), grant)];
}

/** @param {HTMLElement} container @param {ApprovedAdapter[]} approvals */
export function showApprovals(container, approvals) {
  const revoke = (/** @type {string} */ name, /** @type {Grant | null} */ grant) => {
    const onClick = async () => {
      await call("revoke-adapter", { name, grant });
      /** @type {SettingsView} */
      const { adapters } = await call("settings");
      showApprovals(container, adapters);
    };
    return button(t("revoke"), onClick, "plain");
  };
  const rows = approvals.flatMap(({ name, grants }) => [
    [name, t("mayRun"), revoke(name, null)],
    ...grants.map((grant) => [name, grantText(grant), revoke(name, grant)]),
  ]);
  fill(container, rows.length > 0 ? table([t("name"), t("adapterMay"), ""], rows) : faint(t("noAdapters")));
}
