// The content of a question about first visits.

import { answerHolds, quote, scrollBox, warning } from "./card_parts.js";
import { button, faint, h } from "./dom.js";
import { t } from "./i18n.js";

/** @param {string[]} sites */
export const siteList = (sites) =>
  scrollBox("shrinks", h("ul", { class: "sites" }, ...sites.map((site) => h("li", {}, site))));

/** @param {ApprovalCard} question */
export function firstVisit(question) {
  const { run, ids } = question;
  const details = [
    siteList(question.sites),
    // After a login on a desktop, the preview is the URL with nothing masked.
    question.preview
      ? quote(question.preview)
      : question.sites.length === 1 && h("p", { class: "path" }, question.url),
    question.preview && warning(t("loginWarning")),
    question.page && faint(t("fromPage", { page: question.page })),
    faint(t("writesStillWait")),
  ];
  const allowButtons = question.once_only
    ? [button(t("allowOnce"), answerHolds(run, ids, true), "primary")]
    : [
        button(t("allowRun"), answerHolds(run, ids, true, "run"), "primary"),
        button(t("allowAlways"), answerHolds(run, ids, true, "always")),
      ];
  return { details, answers: [...allowButtons, button(t("deny"), answerHolds(run, ids, false))] };
}
