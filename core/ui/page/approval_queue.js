// The questions that wait for the user, each shown beside its run, and their count under "Your turn".

import { actionSummary } from "./action_summary.js";
import { cardContent, titleOf } from "./approval_card.js";
import { scrollBox, siteOf, warning } from "./card_parts.js";
import { pointedQuestion } from "./click_guard.js";
import { byId, changeDetector, fill, h } from "./dom.js";
import { formatDuration, t } from "./i18n.js";
import { changeSteadily, markRedrawn, sizes } from "./steady_layout.js";
import { thumbnail } from "./thumbnail.js";

const KINDS_WITHOUT_PICTURE = ["notice", "handover", "first-visit", "account", "adapter", "limit", "repair"];

/** @type {Map<string, QuestionCard>} */
const cards = new Map();

/**
 * The first hold that was shown for each of the latest actions, by the key of its card.
 * @type {Map<string, string>}
 */
const firstHolds = new Map();
const MAX_ACTIONS = 100;

/** @type {Notification | undefined} */
let notification;

/**
 * Whether an earlier write of the same action has had its turn. The two questions have the same headline.
 * @param {ApprovalCard} question
 */
function isFollowUp({ action, key, id, ids }) {
  if (!action) return false;
  const first = firstHolds.get(key) || id;
  firstHolds.set(key, first);
  if (firstHolds.size > MAX_ACTIONS) firstHolds.delete([...firstHolds.keys()][0]);
  return !ids.includes(first);
}

class QuestionCard {
  /** @param {ApprovalCard} question */
  constructor(question) {
    this.element = h("article", { class: "question", tabindex: -1 });
    this.timeLeft = h("span", { class: "time-left" });
    this.status = h("span", { class: "status" });
    this.screenshot = h("div", { class: "screenshot" });
    this.hasNewScreenshot = changeDetector();
    this.question = question;
    this.hasKey = false;
    /** What the card shows, which may be older than `question`. */
    this.drawn = { content: "", ids: /** @type {string[]} */ ([]) };
    this.element.addEventListener("pointerleave", () => setTimeout(changeSteadily, 0, () => this.show()));
    sizes.observe(this.element);
  }

  /**
   * A card that changes under the pointer only says so, and is redrawn when the pointer leaves. Until then, its
   * buttons answer only the holds that it shows.
   */
  show() {
    const { question, element, drawn } = this;
    const { screenshot, ...rest } = question;
    if (this.hasNewScreenshot(screenshot)) {
      fill(this.screenshot, screenshot ? thumbnail(question.run, screenshot, t("pageAtRequest")) : t("noPicture"));
    }
    const content = JSON.stringify([rest, this.hasKey]);
    const isNew = content !== drawn.content;
    if (isNew && pointedQuestion() === element && drawn.ids.every((id) => question.ids.includes(id))) {
      const isAbandoned = [question, ...question.writes].some((hold) => hold.is_abandoned);
      this.status.replaceChildren(h("span", { class: "warning" }, t(isAbandoned ? "nowAbandoned" : "nowChanged")));
      return;
    }
    this.status.textContent = question.kind === "notice" ? "" : t("inRun", { name: question.name });
    this.drawn = { content, ids: question.ids };
    if (isNew) this.draw();
  }

  draw() {
    const { question, element } = this;
    const { details, answers, notes = [] } = cardContent(question, this.hasKey);
    const summary = actionSummary(question);
    // No picture is taken while the user operates the page.
    const picture = !KINDS_WITHOUT_PICTURE.includes(question.kind) && question.cause !== "user" && this.screenshot;
    const byAdapter = question.adapter && !question.review && t("byAdapter", { name: question.adapter });
    // A different answer may take the place of the focused one.
    if (element.contains(document.activeElement)) element.focus({ preventScroll: true });
    element.dataset.id = question.id;
    element.classList.toggle("has-key", this.hasKey);
    element.classList.toggle("has-summary", summary.length > 0);
    element.setAttribute("aria-label", titleOf(question));
    fill(
      element,
      h("header", {}, h("h3", {}, titleOf(question)), this.status, this.timeLeft),
      scrollBox(
        "details",
        byAdapter && h("p", { class: "faint" }, byAdapter),
        summary.length > 0 && h("div", { class: "what-happened" }, h("div", {}, ...summary), picture),
        isFollowUp(question) && warning(t("followUp")),
        ...details,
        summary.length === 0 && picture,
      ),
      h("footer", {}, ...notes, h("div", { class: "answers" }, ...answers)),
    );
    this.updateTimeLeft();
    markRedrawn(element);
  }

  updateTimeLeft() {
    this.timeLeft.textContent = t("timeLeft", {
      time: formatDuration(Date.parse(this.question.expires_at) - Date.now()),
    });
  }

  remove() {
    // The focus must not land on another card's button. In a takeover, it returns to the live view.
    if (this.element.contains(document.activeElement)) {
      const liveView = this.element.closest("[data-state=takeover]")?.querySelector(".input-overlay, iframe");
      (liveView instanceof HTMLElement ? liveView : byId("queue-title")).focus({ preventScroll: true });
    }
    sizes.unobserve(this.element);
    this.element.remove();
  }
}

/**
 * Call it within `changeSteadily`.
 * @param {ApprovalCard[]} questions
 * @param {number} unlisted
 * @param {(run: string) => { element: HTMLElement, isOperated: boolean }} placeOf where a run's questions go
 */
export function showQueue(questions, unlisted, placeOf) {
  const added = questions.filter(({ key }) => !cards.has(key));
  for (const [key, card] of cards) {
    if (questions.some((question) => question.key === key)) continue;
    card.remove();
    cards.delete(key);
  }
  for (const question of questions) {
    const card = cards.get(question.key) || new QuestionCard(question);
    const place = placeOf(question.run);
    cards.set(question.key, card);
    card.question = question;
    card.hasKey =
      place.isOperated && question === questions.find(({ run, cause }) => run === question.run && cause === "user");
    if (card.element.parentElement !== place.element) place.element.append(card.element);
    card.show();
  }
  byId("no-questions").hidden = questions.length > 0;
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
