// Site adapters on the page: the card that approves one, the button that grants, and the list in the settings.

import { button, dialog, faint, fill, h, table, toast } from "./dom.js";
import { call } from "./link.js";
import { size, t } from "./words.js";

/** @param {Grant} grant */
function grantText({ kind, target }) {
  if (kind === "host") return t("grantHost", { target });
  return kind === "account" ? t("grantAccount", { target }) : t("grantWrite", { kind, target });
}

/** @param {string} changes */
function difference(changes) {
  const tags = /** @type {Record<string, "ins" | "del" | undefined>} */ ({ "+": "ins", "-": "del" });
  const lines = changes.split("\n").map((line) => h(tags[line[0]] || "span", {}, `${line}\n`));
  const block = h("pre", { tabindex: 0, dir: "ltr", class: "code" });
  lines.forEach((line) => block.append(line));
  return block;
}

/**
 * @param {Question} question
 * @param {Review} review
 */
export function approval({ id, size: bytes }, { name, source, file, domain, read_only, was_read_only, code, changes }) {
  const whole = () => h("pre", { tabindex: 0, dir: "ltr" }, code);
  const permit = (/** @type {boolean} */ allow) => () => call("permit", { id, allow });
  const facts = [
    h("div", { class: "destination" }, h("p", {}, h("strong", {}, name)), h("p", { class: "path" }, file)),
    h("p", {}, t("adapterFacts", { source, domain: domain || "about:blank" })),
    h(
      "p",
      { class: !read_only && "warning" },
      t(read_only ? "adapterReads" : was_read_only ? "adapterNowWrites" : "adapterWrites"),
    ),
    changes !== null && h("p", { class: "warning" }, t("adapterChanged")),
    changes === null ? whole() : difference(changes),
    faint(t("allCounts", { lines: code.trimEnd().split("\n").length, size: size(bytes) })),
    button(t("showCode"), () => dialog(name, whole()), "plain"),
  ];
  return { facts, answers: [button(t("approve"), permit(true), "primary"), button(t("deny"), permit(false))] };
}

/**
 * What a card offers to grant, and the button that does so.
 * @param {Question} question
 * @returns {[Child, Child]}
 */
export function offer({ run, adapter, grants }) {
  if (!adapter || grants.length === 0) return [null, null];
  const grant = async () => {
    await call("grant", { run, ids: grants.map(({ id }) => id) });
    toast(t("granted"));
  };
  const what = grants.map(grantText).join("; ");
  return [faint(t("grantMeans", { adapter, what })), button(t("grant"), grant)];
}

/** @param {HTMLElement} place @param {Approval[]} approvals */
export function showApprovals(place, approvals) {
  const revoke = (/** @type {string} */ name, /** @type {Grant | null} */ grant) => {
    const taking = async () => {
      await call("revoke-adapter", { name, grant });
      /** @type {{ adapters: Approval[] }} */
      const { adapters } = await call("settings");
      showApprovals(place, adapters);
    };
    return button(t("revoke"), taking, "plain");
  };
  const rows = approvals.flatMap(({ name, grants }) => [
    [name, t("mayRun"), revoke(name, null)],
    ...grants.map((grant) => [name, grantText(grant), revoke(name, grant)]),
  ]);
  fill(place, rows.length > 0 ? table([t("accountName"), t("adapterMay"), ""], rows) : faint(t("noAdapters")));
}
