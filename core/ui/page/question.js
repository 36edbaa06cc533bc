// The card of one thing that waits for the person.

import { approval, offer } from "./adapters.js";
import { button, dialog, faint, h, toast } from "./dom.js";
import { call } from "./link.js";
import { language, named, size, t } from "./words.js";

/** @param {Question} question */
export const siteOf = (question) => question.url.split("/")[2] || question.url;

/** @param {Question} question */
export function titleOf(question) {
  if (question.kind === "handover") return named("need", question.reason);
  if (question.with_login) return t(question.method ? "askSendElsewhere" : "askTypeElsewhere");
  if (question.sites.length > 1) return t("askSites", { count: question.sites.length });
  return named("ask", question.feature ? `${question.kind}.${question.feature}` : question.kind);
}

/**
 * What is asked, and the buttons that answer it.
 * @param {Question} question
 * @returns {{ facts: Child[], answers: Child[] }}
 */
export function describe(question) {
  const { facts, answers } = question.review ? approval(question, question.review) : describeKind(question);
  const [meaning, grant] = offer(question);
  return { facts: [...facts, meaning], answers: [answers[0], grant, ...answers.slice(1)] };
}

/**
 * @param {Question} question
 * @returns {{ facts: Child[], answers: Child[] }}
 */
function describeKind(question) {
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

/** @param {Question} question @param {boolean} allow @param {string | null} scope @param {string[]} [ids] */
function answer(question, allow, scope, ids = question.ids) {
  return async () => {
    await call("answer", { run: question.run, ids, allow, scope });
    toast(t(allow ? "allowed" : "denied"));
  };
}

/**
 * The site stands apart, so that a long path cannot hide it.
 * @param {Question} question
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
 * With no scroll bar of its own, so that the buttons are below its last line.
 * @param {string} text
 */
const quoteWhole = (text) => h("pre", { class: "whole", dir: "ltr" }, text);

/** @param {string} text */
const warning = (text) => h("p", { class: "warning" }, text);

/** @param {Question} question */
function write(question) {
  const { ids, operation, overrides, secrets } = question;
  const isMessage = question.kind === "websocket";
  const first = [question.id];
  const facts = [
    destination(question),
    faint([size(question.size), question.content_type].filter(Boolean).join(" · ")),
    operation && h("p", {}, t("operation"), " ", h("strong", {}, operation)),
    overrides && warning(t("overrides", { methods: overrides.join(", ") })),
    question.preview && quoteWhole(question.preview),
    question.preview_truncated && warning(t("partial")),
    question.repeat_of && warning(t("repeat")),
    secrets && warning(t("secrets", { names: secrets.join(", ") })),
    question.group && faint(t("beacons", { count: ids.length })),
    !question.once_only && faint(t(isMessage ? "socketCovers" : "runCovers")),
    button(t("showAll"), () => showDetail(question), "plain"),
  ];
  const lasting = answer(question, true, isMessage ? "socket" : "run", first);
  const answers = [
    button(t("allowOnce"), answer(question, true, null, first), "primary"),
    !question.once_only && button(t(isMessage ? "allowSocket" : "allowRun"), lasting),
    button(t("deny"), answer(question, false, null)),
    question.group && button(t("denyRun"), answer(question, false, "run", first)),
  ];
  return { facts, answers };
}

/** @param {Question} question */
async function showDetail({ run, id }) {
  /** @type {{ url: string, headers: [string, string][], body: string, cut: boolean }} */
  const { url, headers, body, cut } = await call("detail", { run, id });
  const head = [url, ...headers.map((pair) => pair.join(": "))].join("\n");
  dialog(
    t("wholeRequest"),
    faint(t("unmasked")),
    quote(head),

    quote(body),
    cut && warning(t("cut")),
  );
}

/** @param {Question} question */
function firstVisit(question) {
  const facts = [
    h("ul", { class: "sites" }, ...question.sites.map((site) => h("li", {}, site))),
    // After a login on a desktop, the preview is the URL with nothing masked.
    question.preview ? quoteWhole(question.preview) : question.sites.length === 1 && h("p", { class: "path" }, question.url),
    question.preview && warning(t("loginStays")),
    question.page && faint(t("fromPage", { page: question.page })),
    faint(t("writesStillWait")),
  ];
  const yes = question.once_only
    ? [button(t("allowOnce"), answer(question, true, null), "primary")]
    : [
        button(t("allowRun"), answer(question, true, "run"), "primary"),
        button(t("allowAlways"), answer(question, true, "always")),
      ];
  return { facts, answers: [...yes, button(t("deny"), answer(question, false, null))] };
}

/** @param {Question} question */
function otherSite({ id, method, url, preview, sites }) {
  const permit = (/** @type {boolean} */ allow) => () => call("permit", { id, allow });
  const facts = [
    h("ul", { class: "sites" }, ...sites.map((site) => h("li", {}, site))),
    quoteWhole([method && `${method} ${url}`, preview].filter(Boolean).join("\n")),
    warning(t("loginStays")),
    method && faint(t("pagesMayLoad")),
  ];
  return { facts, answers: [button(t("allowOnce"), permit(true), "primary"), button(t("deny"), permit(false))] };
}

/** @param {Question} question */
function permission(question) {
  const permit = (/** @type {boolean} */ allow) => () => call("permit", { id: question.id, allow });
  const [name, ...sites] = question.preview.split("\n");
  const lines = question.preview.split("\n").length;
  const what =
    question.kind === "account"
      ? [h("p", {}, t("accountFor", { name })), h("ul", { class: "sites" }, ...sites.map((site) => h("li", {}, site)))]
      : [quote(question.preview), faint(t("allCounts", { lines, size: size(question.size) }))];
  const answers = [
    button(t(question.kind === "account" ? "allowRun" : "allowOnce"), permit(true), "primary"),
    button(t("deny"), permit(false)),
  ];
  return { facts: [destination(question), ...what], answers };
}

/** @param {Question} question @param {"instruction" | "limit" | "repair"} kind */
function decision({ id, preview, japanese }, kind) {
  const permit = (/** @type {boolean} */ allow) => () => call("permit", { id, allow });
  const facts = [quote((language === "ja" && japanese) || preview), faint(t(`means.${kind}`))];
  const answers = [
    button(t(`yes.${kind}`), permit(true), "primary"),
    button(t(kind === "repair" ? "decline" : "stopRun"), permit(false)),
  ];
  return { facts, answers };
}

/** @param {Question} question */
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
  return { facts: [h("dl", { class: "notice" }, ...points)], answers };
}

/** @param {Question} question */
function handover({ id, run, preview }) {
  const facts = [h("p", {}, t("handoverMeans")), preview && faint(t("agentSays")), preview && quote(preview)];
  const answers = [
    button(t("takeOver"), () => takeOver(run), "primary"),
    button(t("letGoOn"), () => call("permit", { id, allow: false })),
  ];
  return { facts, answers };
}

/** @param {string} run */
export async function takeOver(run) {
  dispatchEvent(new CustomEvent("show-run", { detail: run }));
  await call("take-over", { run });
}
