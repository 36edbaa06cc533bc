// Shows the hold that the URL names, or else the list of those that wait. Only a press of a button answers one.

import { ApiError, callApi, hasToken, setToken } from "./api.js";
import { answerHolds, destination, scrollBox, warning } from "./card_parts.js";
import { guard } from "./click_guard.js";
import { button, byId, changeDetector, faint, field, fill, form, h } from "./dom.js";
import { codeLabel, formatDuration, language, switchLanguage, t } from "./i18n.js";
import { firstVisit } from "./visit_card.js";
import { writeContent } from "./write_card.js";

const POLL_MS = 1000;
const MAX_LISTED = 200;

const id = location.pathname.split("/").pop();
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const timeLeft = h("span", { class: "time-left" });
const isNew = changeDetector();

/** Whether asking again could change what is shown. */
let mayChange = true;
let refreshCount = 0;

/** @param {HoldView} hold */
const sender = ({ client }) => client && h("p", {}, t("fromClient"), " ", h("strong", {}, h("bdi", {}, client)));

/** @param {HoldView} hold @returns {CardContent} */
function contentOf(hold) {
  const { run, id, kind, site, once_only } = hold;
  const question = { ...hold, group: undefined, ids: [id], writes: [], left_out: 0, sites: [site || hold.url] };
  if (kind === "first-visit") return firstVisit(question);
  if (kind !== "tcp") return writeContent(question);
  const answers = [
    button(t("allowOnce"), answerHolds(run, [id], true), "primary"),
    !once_only && button(t("allowRun"), answerHolds(run, [id], true, "run")),
    button(t("deny"), answerHolds(run, [id], false)),
  ];
  return { details: [h("strong", {}, site), warning(t("plainTcp"))], answers };
}

/** @param {HoldView} hold */
function showQuestion(hold) {
  const { details, answers, notes = [] } = contentOf(hold);
  const question = h(
    "article",
    { class: "question" },
    h("header", {}, h("h3", {}, codeLabel("ask", hold.kind)), timeLeft),
    sender(hold),
    scrollBox("details", ...details),
    h("footer", {}, ...notes, h("div", { class: "answers" }, ...answers)),
  );
  fill(main, question);
  guard(question);
}

/** @param {HoldStatus} status */
function showStatus(status) {
  const { hold, allow, by, outcome } = status;
  timeLeft.textContent = t("timeLeft", { time: formatDuration(Date.parse(hold.expires_at) - Date.now()) });
  mayChange = !outcome;
  if (!isNew(status)) return;
  if (allow === null && !outcome) return showQuestion(hold);
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  const answer = by && faint(t(allow ? "approvedBy" : "deniedBy", { name: by }));
  const heading = h("h3", {}, codeLabel("outcome", outcome || "sending"));
  fill(main, h("article", { role: "status" }, heading, sender(hold), destination(hold), answer));
}

/** @param {{ approver: string, holds: HoldView[] }} list */
function showList({ approver, holds }) {
  const shown = holds.slice(0, MAX_LISTED);
  if (!isNew([shown.map((hold) => hold.id), holds.length])) return;
  const link = (/** @type {HoldView} */ hold) =>
    h("article", {}, h("a", { class: "listed", href: `./${hold.id}` }, sender(hold), destination(hold)));
  const heading = faint(t(holds.length > 0 ? "waiting" : "nothingWaits", { count: holds.length, name: approver }));
  fill(main, heading, ...shown.map(link));
}

function showLogin() {
  const wasRejected = hasToken();
  setToken(null);
  mayChange = false;
  isNew("login");
  const token = h("input", { type: "password", autocomplete: "current-password", required: true, pattern: " *[!-~]+ *" });
  const logIn = () => {
    setToken(token.value.trim());
    return refresh();
  };
  const submit = h("button", { class: "primary" }, t("logIn"));
  fill(main, form(logIn, wasRejected && warning(t("unknownToken")), field(t("token"), token), submit));
}

function showNavigation() {
  const logOut = () => {
    setToken(null);
    location.reload();
  };
  fill(
    /** @type {HTMLElement} */ (document.querySelector("nav")),
    id && h("a", { href: "./" }, t("allHolds")),
    button(t("otherLanguage"), switchLanguage, "plain"),
    hasToken() && button(t("logOut"), logOut, "plain"),
  );
}

const hasLoginChanged = changeDetector();

async function refresh() {
  const number = ++refreshCount;
  const reply = await callApi(id ? `/${id}` : "").catch((error) => error);
  // A slow reply must not bring back a question that has been answered since.
  if (number !== refreshCount) return;
  const error = reply instanceof ApiError ? reply : null;
  mayChange = true;
  Object.assign(byId("trouble"), { hidden: !error || error.status === 401, textContent: error?.message });
  if (!error) (id ? showStatus : showList)(reply);
  else if (error.status === 401) showLogin();
  else if (error.status === 403 || error.status === 404) {
    isNew(null);
    fill(main);
    mayChange = false;
  }
  if (hasLoginChanged(hasToken())) showNavigation();
}

async function poll() {
  if (mayChange && !document.hidden) await refresh();
  setTimeout(poll, POLL_MS);
}

document.documentElement.lang = language;
addEventListener("answered", refresh);
poll();
