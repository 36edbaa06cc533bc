// The content of each kind of question.

import { adapterApproval, grantOffer } from "./adapters.js";
import { offerAnswerKey } from "./answer_key.js";
import { destination, quote, scrollBox, warning } from "./card_parts.js";
import { call } from "./daemon_client.js";
import { button, faint, h } from "./dom.js";
import { codeLabel, formatSize, language, t } from "./i18n.js";
import { firstVisit, siteList } from "./visit_card.js";
import { writeContent } from "./write_card.js";

/** @param {ApprovalCard} question */
export function titleOf(question) {
  if (question.kind === "handover") return codeLabel("need", question.reason);
  if (question.with_login) return t(question.method ? "askSendElsewhere" : "askTypeElsewhere");
  if (question.sites.length > 1) return t("askSites", { count: question.sites.length });
  if (question.writes.length > 1) return t("askWrites", { count: question.writes.length });
  return codeLabel("ask", question.feature ? `${question.kind}.${question.feature}` : question.kind);
}

/**
 * @param {ApprovalCard} question
 * @param {boolean} hasKey whether the answer key allows it
 * @returns {CardContent}
 */
export function cardContent(question, hasKey) {
  const { review } = question;
  const { details, answers, notes = [] } = review ? adapterApproval(question, review) : contentByKind(question, hasKey);
  const [grantHelp, grant] = grantOffer(question);
  return { details: [...details, grantHelp], answers: [answers[0], grant, ...answers.slice(1)], notes };
}

/**
 * @param {ApprovalCard} question
 * @param {boolean} hasKey
 * @returns {CardContent}
 */
function contentByKind(question, hasKey) {
  switch (question.kind) {
    case "notice":
      return notice(question);
    case "handover":
      return handover(question);
    case "javascript":
    case "upload":
    case "account":
      return permission(question);
    case "instruction":
    case "limit":
    case "repair":
      return decision(question, question.kind);
    case "first-visit":
      return question.with_login ? otherSite(question) : firstVisit(question);
    default:
      return writeContent(question, hasKey ? offerAnswerKey : undefined);
  }
}

/** @param {ApprovalCard} question */
function otherSite({ id, method, url, preview, sites }) {
  const answerWith = (/** @type {boolean} */ allow) => () => call("answer-question", { id, allow });
  const details = [
    siteList(sites),
    quote([method && `${method} ${url}`, preview].filter(Boolean).join("\n")),
    warning(t("loginWarning")),
    method && faint(t("pagesMayLoad")),
  ];
  return {
    details,
    answers: [button(t("allowOnce"), answerWith(true), "primary"), button(t("deny"), answerWith(false))],
  };
}

/** @param {ApprovalCard} question */
function permission(question) {
  const answerWith = (/** @type {boolean} */ allow) => () => call("answer-question", { id: question.id, allow });
  const [name, ...sites] = question.preview.split("\n");
  const lines = question.preview.split("\n").length;
  const subject =
    question.kind === "account"
      ? [h("p", {}, t("accountFor", { name })), siteList(sites)]
      : [quote(question.preview), faint(t("reviewAll", { lines, size: formatSize(question.size) }))];
  const answers = [
    button(t(question.kind === "account" ? "allowRun" : "allowOnce"), answerWith(true), "primary"),
    button(t("deny"), answerWith(false)),
  ];
  return { details: [destination(question), ...subject], answers };
}

/** @param {ApprovalCard} question @param {"instruction" | "limit" | "repair"} kind */
function decision({ id, preview, japanese }, kind) {
  const answerWith = (/** @type {boolean} */ allow) => () => call("answer-question", { id, allow });
  const details = [quote((language === "ja" && japanese) || preview), faint(t(`help.${kind}`))];
  const answers = [
    button(t(`yes.${kind}`), answerWith(true), "primary"),
    button(t(kind === "repair" ? "decline" : "stopRun"), answerWith(false)),
  ];
  return { details, answers };
}

/** @param {ApprovalCard} question */
function notice(question) {
  const { feature } = question;
  const text = (language === "ja" && question.japanese) || question.preview;
  const points = text
    .trim()
    .replace(/\n\s+/g, " ")
    .split("\n")
    .flatMap((point) => {
      const [head, ...rest] = point.split(": ");
      return [h("dt", {}, head), h("dd", {}, rest.join(": ").replace(/`/g, ""))];
    });
  const consent = (/** @type {boolean} */ agreed) => () => call("consent", { feature, agreed });
  const answers = [button(t("agree"), consent(true), "primary"), button(t("decline"), consent(false))];
  return { details: [scrollBox("shrinks", h("dl", { class: "notice" }, ...points))], answers };
}

/** @param {ApprovalCard} question */
function handover({ id, run, preview }) {
  const details = [h("p", {}, t("handoverHelp")), preview && faint(t("agentSays")), preview && quote(preview)];
  const answers = [
    button(t("takeOver"), () => takeOver(run), "primary"),
    button(t("declineHandover"), () => call("answer-question", { id, allow: false })),
  ];
  return { details, answers };
}

/** @param {string} run */
export async function takeOver(run) {
  dispatchEvent(new CustomEvent("show-run", { detail: run }));
  await call("take-over", { run });
}
