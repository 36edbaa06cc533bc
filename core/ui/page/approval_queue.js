// The approval queue, titled "Your turn": everything that waits for the user, oldest first.

import { cardContent, siteOf, titleOf } from "./approval_card.js";
import { StableList, disableBriefly, isUnderPointer } from "./click_guard.js";
import { byId, changeDetector, fill, h } from "./dom.js";
import { formatDuration, t } from "./i18n.js";
import { thumbnail } from "./thumbnail.js";

const list = new StableList(byId("questions"), byId("queue"));

/** @type {Map<string, QuestionCard>} */
const cards = new Map();

/** @type {Notification | undefined} */
let notification;

class QuestionCard {
  /** @param {ApprovalCard} question */
  constructor(question) {
    this.element = h("article", { class: "question", tabindex: -1 });
    this.timeLeft = h("span", { class: "time-left" });
    this.screenshot = h("div", { class: "screenshot" });
    this.hasNewContent = changeDetector();
    this.hasNewScreenshot = changeDetector();
    this.question = question;
    this.show();
    this.element.addEventListener("pointerleave", () => list.change(() => this.show()));
  }

  /**
   * Redraws the card. A group that grows under the pointer is redrawn when the pointer leaves, and until then its
   * buttons answer only the holds that it shows.
   */
  show() {
    const { question, element } = this;
    const { screenshot, ...content } = question;
    if (this.hasNewScreenshot(screenshot)) {
      fill(this.screenshot, screenshot ? thumbnail(question.run, screenshot, t("pageAtRequest")) : t("noPicture"));
    }
    const isFrozen = element.isConnected && isUnderPointer(element) && question.ids.includes(element.dataset.id || "");
    if (isFrozen || !this.hasNewContent(content)) return;
    const { details, answers } = cardContent(question);
    const hasScreenshot = !["notice", "handover", "first-visit", "account", "adapter", "limit", "repair"].includes(
      question.kind,
    );
    element.dataset.id = question.id;
    element.setAttribute("aria-label", titleOf(question));
    fill(
      element,
      h("header", {}, h("h3", {}, titleOf(question)), this.timeLeft),
      question.kind !== "notice" && h("p", { class: "faint" }, t("inRun", { name: question.name })),
      question.adapter && !question.review && h("p", { class: "faint" }, t("byAdapter", { name: question.adapter })),
      ...details,
      hasScreenshot && this.screenshot,
      h("div", { class: "answers" }, ...answers),
    );
    this.updateTimeLeft();
    disableBriefly(element);
  }

  updateTimeLeft() {
    this.timeLeft.textContent = t("timeLeft", {
      time: formatDuration(Date.parse(this.question.expires_at) - Date.now()),
    });
  }
}

/** @param {ApprovalCard[]} questions @param {number} unlisted */
export function showQueue(questions, unlisted) {
  const added = questions.filter(({ key }) => !cards.has(key));
  byId("no-questions").hidden = questions.length > 0;
  list.change(() => {
    for (const [key, card] of cards) {
      const question = questions.find((candidate) => candidate.key === key);
      if (question) {
        card.question = question;
        card.show();
        continue;
      }
      // Move the focus to the heading, so that it cannot land on another card's button.
      if (card.element.contains(document.activeElement)) byId("queue-title").focus({ preventScroll: true });
      list.remove(card.element);
      cards.delete(key);
    }
    for (const question of added) {
      const card = new QuestionCard(question);
      cards.set(question.key, card);
      list.add(card.element);
    }
  });
  const count = questions.length + unlisted;
  byId("count").textContent = count > 0 ? String(count) : "";
  byId("unlisted").textContent = unlisted > 0 ? t("moreQueued", { count: unlisted }) : "";
  document.title = count > 0 ? `(${count}) ${t("yourTurn")} · hb` : "hb";
  if (count === 0) notification?.close();
  if (added.length > 0) announce(added[0]);
}

/**
 * A notification may appear on a locked screen, so it gives only the card's title and site.
 * @param {ApprovalCard} question
 */
function announce(question) {
  const body = [titleOf(question), siteOf(question)].filter(Boolean).join(" ");
  byId("announcement").textContent = body;
  if (self.Notification?.permission !== "granted" || (document.hasFocus() && !document.hidden)) return;
  notification?.close();
  notification = new Notification(`hb: ${t("yourTurn")}`, { body, icon: "icon.svg" });
  notification.onclick = () => focus();
}

byId("notify").hidden = self.Notification?.permission !== "default";
byId("notify").addEventListener("click", async () => {
  byId("notify").hidden = (await Notification.requestPermission()) !== "default";
});

setInterval(() => cards.forEach((card) => card.updateTimeLeft()), 1000);
