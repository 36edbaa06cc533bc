// "Your turn": all that waits for the person, in the order in which it came.

import { byId, changeDetector, fill, h } from "./dom.js";
import { thumbnail } from "./picture.js";
import { describe, siteOf, titleOf } from "./question.js";
import { SteadyList, disarm, isUnderPointer } from "./steady.js";
import { span, t } from "./words.js";

const list = new SteadyList(byId("questions"), byId("turn"));

/** @type {Map<string, QuestionCard>} */
const cards = new Map();

/** @type {Notification | undefined} */
let notification;

class QuestionCard {
  /** @param {Question} question */
  constructor(question) {
    this.element = h("article", { class: "question", tabindex: -1 });
    this.timeLeft = h("span", { class: "time-left" });
    this.shot = h("div", { class: "shot" });
    this.hasNewContent = changeDetector();
    this.hasNewShot = changeDetector();
    this.question = question;
    this.show();
    this.element.addEventListener("pointerleave", () => list.change(() => this.show()));
  }

  /** A group that grows waits until the pointer has left it, and its buttons answer only what is shown. */
  show() {
    const { question, element } = this;
    const { screenshot, ...content } = question;
    if (this.hasNewShot(screenshot)) {
      fill(this.shot, screenshot ? thumbnail(question.run, screenshot, t("pageThen")) : t("noPicture"));
    }
    const isHeld = element.isConnected && isUnderPointer(element) && question.ids.includes(element.dataset.id || "");
    if (isHeld || !this.hasNewContent(content)) return;
    const { facts, answers } = describe(question);
    const hasShot = !["notice", "handover", "first-visit", "account", "adapter", "limit", "repair"].includes(
      question.kind,
    );
    element.dataset.id = question.id;
    element.setAttribute("aria-label", titleOf(question));
    fill(
      element,
      h("header", {}, h("h3", {}, titleOf(question)), this.timeLeft),
      question.kind !== "notice" && h("p", { class: "faint" }, t("inRun", { name: question.name })),
      question.adapter && !question.review && h("p", { class: "faint" }, t("byAdapter", { name: question.adapter })),
      ...facts,
      hasShot && this.shot,
      h("div", { class: "answers" }, ...answers),
    );
    this.tick();
    disarm(element);
  }

  tick() {
    this.timeLeft.textContent = t("timeLeft", { time: span(Date.parse(this.question.expires_at) - Date.now()) });
  }
}

/** @param {Question[]} questions @param {number} unlisted */
export function showTurn(questions, unlisted) {
  const fresh = questions.filter(({ key }) => !cards.has(key));
  byId("no-questions").hidden = questions.length > 0;
  list.change(() => {
    for (const [key, card] of cards) {
      const question = questions.find((it) => it.key === key);
      if (question) {
        card.question = question;
        card.show();
        continue;
      }
      // The focus never lands on a button of another card.
      if (card.element.contains(document.activeElement)) byId("turn-title").focus({ preventScroll: true });
      list.remove(card.element);
      cards.delete(key);
    }
    for (const question of fresh) {
      const card = new QuestionCard(question);
      cards.set(question.key, card);
      list.add(card.element);
    }
  });
  const count = questions.length + unlisted;
  byId("count").textContent = count > 0 ? String(count) : "";
  byId("unlisted").textContent = unlisted > 0 ? t("moreWait", { count: unlisted }) : "";
  document.title = count > 0 ? `(${count}) ${t("yourTurn")} · hb` : "hb";
  if (count === 0) notification?.close();
  if (fresh.length > 0) announce(fresh[0]);
}

/**
 * A notification may show on a locked screen, so it names only the site.
 * @param {Question} question
 */
function announce(question) {
  const body = [titleOf(question), siteOf(question)].filter(Boolean).join(" ");
  byId("news").textContent = body;
  if (self.Notification?.permission !== "granted" || (document.hasFocus() && !document.hidden)) return;
  notification?.close();
  notification = new Notification(`hb: ${t("yourTurn")}`, { body, icon: "icon.svg" });
  notification.onclick = () => focus();
}

byId("notify").hidden = self.Notification?.permission !== "default";
byId("notify").addEventListener("click", async () => {
  byId("notify").hidden = (await Notification.requestPermission()) !== "default";
});

setInterval(() => cards.forEach((card) => card.tick()), 1000);
