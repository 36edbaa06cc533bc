// The content of each kind of card in the approval queue.

import { adapterApproval, grantOffer } from "./adapters.js";
import { call } from "./daemon_client.js";
import { button, dialog, faint, h, toast } from "./dom.js";
import { codeLabel, formatSize, language, t } from "./i18n.js";

/** @param {ApprovalCard} question */
export const siteOf = (question) => question.url.split("/")[2] || question.url;

/** @param {ApprovalCard} question */
export function titleOf(question) {
  if (question.kind === "handover") return codeLabel("need", question.reason);
  if (question.with_login) return t(question.method ? "askSendElsewhere" : "askTypeElsewhere");
  if (question.sites.length > 1) return t("askSites", { count: question.sites.length });
  return codeLabel("ask", question.feature ? `${question.kind}.${question.feature}` : question.kind);
}

/**
 * The details of a question, and the buttons that answer it.
 * @param {ApprovalCard} question
 * @returns {{ details: Child[], answers: Child[] }}
 */
export function cardContent(question) {
  const { details, answers } = question.review ? adapterApproval(question, question.review) : contentByKind(question);
  const [grantHelp, grant] = grantOffer(question);
  return { details: [...details, grantHelp], answers: [answers[0], grant, ...answers.slice(1)] };
}

/**
 * @param {ApprovalCard} question
 * @returns {{ details: Child[], answers: Child[] }}
 */
function contentByKind(question) {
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
      return write(question);
  }
}

/** @param {ApprovalCard} question @param {boolean} allow @param {string | null} scope @param {string[]} [ids] */
function answer(question, allow, scope, ids = question.ids) {
  return async () => {
    await call("answer-holds", { run: question.run, ids, allow, scope });
    toast(t(allow ? "allowed" : "denied"));
  };
}

/**
 * The site has its own line, so that a long path cannot push it out of view.
 * @param {ApprovalCard} question
 */
function destination(question) {
  const [scheme, , site = "", ...path] = question.url.split("/");
  return h(
    "div",
    { class: "destination" },
    h("p", {}, question.method && h("b", { class: "method" }, question.method), h("strong", {}, site || scheme)),
    site && h("p", { class: "path", tabindex: question.url.length > 150 && 0 }, `/${path.join("/")}`),
    ["http:", "ws:"].includes(scheme) && faint(t("unencrypted")),
  );
}

/** @param {string} text */
const quote = (text) => h("pre", { tabindex: 0, dir: "ltr" }, text);

/**
 * A quote without a scroll bar, so that the user passes its last line before reaching the buttons.
 * @param {string} text
 */
const quoteWhole = (text) => h("pre", { class: "whole", dir: "ltr" }, text);

/** @param {string} text */
const warning = (text) => h("p", { class: "warning" }, text);

/** @param {ApprovalCard} question */
function write(question) {
  const { ids, operation, overrides, secrets } = question;
  const isMessage = question.kind === "websocket";
  const first = [question.id];
  const details = [
    destination(question),
    faint([formatSize(question.size), question.content_type].filter(Boolean).join(" · ")),
    operation && h("p", {}, t("operation"), " ", h("strong", {}, operation)),
    overrides && warning(t("overrides", { methods: overrides.join(", ") })),
    question.preview && quoteWhole(question.preview),
    question.preview_truncated && warning(t("partial")),
    question.repeat_of && warning(t("repeat")),
    secrets && warning(t("secrets", { names: secrets.join(", ") })),
    question.group && faint(t("groupHelp", { count: ids.length })),
    !question.once_only && faint(t(isMessage ? "socketCovers" : "runCovers")),
    button(t("showAll"), () => showDetail(question), "plain"),
  ];
  const allowLater = answer(question, true, isMessage ? "socket" : "run", first);
  const answers = [
    button(t("allowOnce"), answer(question, true, null, first), "primary"),
    !question.once_only && button(t(isMessage ? "allowSocket" : "allowRun"), allowLater),
    button(t("deny"), answer(question, false, null)),
    question.group && button(t("denyRun"), answer(question, false, "run", first)),
  ];
  return { details, answers };
}

/** @param {ApprovalCard} question */
async function showDetail({ run, id }) {
  /** @type {HoldDetail} */
  const { url, headers, body, cut } = await call("hold-detail", { run, id });
  const head = [url, ...headers.map((pair) => pair.join(": "))].join("\n");
  dialog(t("wholeRequest"), faint(t("unmasked")), quote(head), quote(body), cut && warning(t("bodyTruncated")));
}

/** @param {ApprovalCard} question */
function firstVisit(question) {
  const details = [
    h("ul", { class: "sites" }, ...question.sites.map((site) => h("li", {}, site))),
    // After a login on a desktop, the preview is the URL with nothing masked.
    question.preview
      ? quoteWhole(question.preview)
      : question.sites.length === 1 && h("p", { class: "path" }, question.url),
    question.preview && warning(t("loginWarning")),
    question.page && faint(t("fromPage", { page: question.page })),
    faint(t("writesStillWait")),
  ];
  const allowButtons = question.once_only
    ? [button(t("allowOnce"), answer(question, true, null), "primary")]
    : [
        button(t("allowRun"), answer(question, true, "run"), "primary"),
        button(t("allowAlways"), answer(question, true, "always")),
      ];
  return { details, answers: [...allowButtons, button(t("deny"), answer(question, false, null))] };
}

/** @param {ApprovalCard} question */
function otherSite({ id, method, url, preview, sites }) {
  const answerWith = (/** @type {boolean} */ allow) => () => call("answer-question", { id, allow });
  const details = [
    h("ul", { class: "sites" }, ...sites.map((site) => h("li", {}, site))),
    quoteWhole([method && `${method} ${url}`, preview].filter(Boolean).join("\n")),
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
      ? [h("p", {}, t("accountFor", { name })), h("ul", { class: "sites" }, ...sites.map((site) => h("li", {}, site)))]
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
  return { details: [h("dl", { class: "notice" }, ...points)], answers };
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
