// The head of a question about a write: what hb saw happen, the fields that were changed, and the agent's reason.

import { scrollBox } from "./card_parts.js";
import { faint, h } from "./dom.js";
import { codeLabel, hasMessage, t, withParts } from "./i18n.js";

const MAX_NAME_CHARS = 60;

/** @param {string} text @param {number} limit */
function clip(text, limit) {
  const characters = [...text.replace(/\s+/g, " ").trim()];
  return characters.slice(0, limit).join("") + (characters.length > limit ? "…" : "");
}

/**
 * Words that a page has chosen. They are quoted, tinted and isolated, so that they cannot pass for hb's.
 * @param {string} text
 * @param {"b" | "i" | "span"} tag
 */
const pageWords = (text, tag) =>
  h("q", { class: "page-words", title: t("pagesWords") }, h("bdi", {}, h(tag, {}, clip(text, MAX_NAME_CHARS))));

/**
 * Such as: Clicked "Publish" on "Opening hours".
 * @param {ActionView} action
 * @param {boolean} isUser
 * @returns {Child[]}
 */
function sentence({ verb, target, detail, page }, isUser) {
  const parts = { target: target && pageWords(target, "b"), detail: detail && pageWords(detail, "b") };
  // The message that names the most of what is known.
  const variants = [detail && target && ".detail.target", detail && ".detail", target && ".target", ""];
  const keys = variants.flatMap((variant) => (typeof variant === "string" ? `${verb}${variant}` : []));
  const phrase = codeLabel("did", keys.find((key) => hasMessage(`did.${key}`)) || "other");
  const did = h("span", {}, ...withParts(isUser ? phrase : phrase[0].toUpperCase() + phrase.slice(1), parts));
  const placed = page ? h("span", {}, ...withParts(t("didOnPage"), { did, page: pageWords(page, "i") })) : did;
  return isUser ? withParts(t("youDid"), { did: placed }) : [placed];
}

/** @param {ChangeView[]} changes */
function changedFields(changes) {
  const value = (/** @type {"del" | "ins"} */ tag, /** @type {string} */ text) =>
    text ? h(tag, {}, h("bdi", {}, text)) : h("span", { class: "faint" }, t("emptyValue"));
  const rows = changes.flatMap((change) => [
    h("dt", {}, change.label.trim() ? pageWords(change.label, "span") : faint(t("noLabel"))),
    h("dd", {}, value("del", change.old), " → ", value("ins", change.new)),
  ]);
  return scrollBox("changed-fields", h("dl", { "aria-label": t("changedFields") }, ...rows));
}

/**
 * Empty if hb does not know what caused the hold.
 * @param {HoldView} hold
 * @returns {Child[]}
 */
export function actionSummary({ cause, action }) {
  const headline = (/** @type {Child[]} */ ...words) => h("h4", { class: "headline" }, ...words);
  if (!action) return cause ? [headline(codeLabel("cause", cause)), cause === "page" && faint(t("pageCauseHelp"))] : [];
  return [
    headline(...sentence(action, cause === "user")),
    action.changes && changedFields(action.changes),
    action.why &&
      scrollBox("why", h("p", {}, h("span", { class: "faint" }, t("agentsWhy")), " ", h("bdi", {}, action.why))),
  ];
}
