// The part of the settings dialog that lists each project's site tiers and remembered answers.

import { call } from "./daemon_client.js";
import { button, faint, field, fill, form, h, select, table } from "./dom.js";
import { codeLabel, formatDate, t } from "./i18n.js";
import { translate } from "./translate.js";

const DAY_MS = 24 * 60 * 60 * 1000;
const TIERS = ["read_only", "writable", "blocked"];

/** @param {HTMLElement} container @param {number | null} answerDays */
export async function showTiers(container, answerDays) {
  /** @type {ProjectList} */
  const { projects } = await call("projects");
  const redraw = () => showTiers(container, answerDays);
  const shown = projects.filter(({ policy, answers }) => policy || answers.length > 0);
  const sections = shown.map((project) => projectSection(project, answerDays, redraw));
  fill(container, shown.length === 0 && faint(t("noProjects")), ...sections);
}

/** @param {number | null} time */
function expiry(time) {
  if (time === null) return t("never");
  return time < Date.now() ? t("expiredAt", { date: formatDate(time) }) : formatDate(time);
}

/** @param {string} kind @param {boolean} allow */
function answerLabel(kind, allow) {
  if (kind === "write") return allow ? "rememberedRead" : "rememberedRefusal";
  return allow ? "rememberedYes" : "rememberedNo";
}

/**
 * @param {ProjectInfo} project
 * @param {number | null} answerDays
 * @param {() => Promise<void>} redraw
 */
function projectSection({ policy, folder, sites, unlisted, answers, error }, answerDays, redraw) {
  /** @param {Omit<TierChange, "policy">} change */
  const setTier = (change) => call("set-tier", { policy: policy || "", ...change }).then(redraw);
  const listed = sites.map(({ site, tier, expires }) => [
    site,
    codeLabel("tier", tier),
    expiry(expires ? Date.parse(expires) : null),
    TIERS.includes(tier) && button(t("remove"), () => setTier({ site, tier: null, expires: null }), "plain"),
  ]);
  const remembered = answers.map(({ id, kind, subject, allow, time }) => [
    subject,
    t(answerLabel(kind, allow), { date: formatDate(time) }),
    expiry(allow && answerDays ? Date.parse(time) + answerDays * DAY_MS : null),
    button(t("forget"), () => call("forget-answer", { policy, id }).then(redraw), "plain"),
  ]);
  const site = h("input", { required: true, placeholder: "example.com" });
  const tier = select(
    TIERS.map((name) => [name, codeLabel("tier", name)]),
    "read_only",
  );
  const until = h("input", { type: "date", min: new Date(Date.now() - DAY_MS).toISOString().slice(0, 10) });
  const add = () => {
    const expires = until.value ? new Date(`${until.value}T23:59:59`).toISOString() : null;
    return setTier({ site: site.value, tier: tier.value, expires });
  };
  const fields = [
    field(t("site"), site),
    field(t("tier"), tier),
    field(t("expires"), until),
    h("button", {}, t("add")),
  ];
  const rows = [...listed, ...remembered];
  return h(
    "div",
    { class: "project" },
    h("h4", {}, folder || t("noPolicy")),
    error && h("p", { class: "warning" }, translate(error)),
    rows.length > 0 && table([t("site"), t("tier"), t("expires"), ""], rows),
    unlisted > 0 && faint(t("andMore", { count: unlisted })),
    policy && !error && form(add, h("div", { class: "row" }, ...fields)),
  );
}
