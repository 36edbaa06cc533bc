// Starts the page, and joins its parts to the daemon's feed.

import { askAgain, askInWords } from "./ask.js";
import { attempt, byId, toast } from "./dom.js";
import { call, follow, redeemToken } from "./link.js";
import { openRoutines } from "./routines.js";
import { hearView, refreshRuns, showRuns, watch } from "./runs.js";
import { applyTheme, openSettings } from "./settings.js";
import { showTurn } from "./turn.js";
import { language, switchLanguage, t } from "./words.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));

async function stopAll() {
  /** @type {{ stopped: number }} */
  const { stopped } = await call("stop");
  toast(stopped > 0 ? t("stopped", { count: stopped }) : t("nothingToStop"));
}

/** @param {News} news */
function onNews(news) {
  if (!news.overview) return hearView(news);
  showTurn(news.overview.turn, news.overview.unlisted);
  showRuns(news.overview.runs);
  byId("paused").hidden = news.overview.paused.length === 0;
  byId("paused").textContent = t("pausedSchedules", { names: news.overview.paused.join(", ") });
}

/** @param {"open" | "lost" | "locked"} state */
function onState(state) {
  const isLocked = state === "locked";
  for (const element of [main, ...["ask", "routines", "new-run", "settings", "stop"].map(byId)])
    element.hidden = isLocked;
  byId("locked").hidden = !isLocked;
  byId("link").textContent = state === "lost" ? t("lost") : "";
  main.toggleAttribute("inert", state !== "open");
  if (state === "open") {
    watch();
    refreshRuns();
  } else showTurn([], 0);
  if (isLocked) document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
}

document.documentElement.lang = language;
applyTheme();
for (const element of document.querySelectorAll("[data-words]")) {
  element.textContent = t(/** @type {Parameters<typeof t>[0]} */ (element.getAttribute("data-words")));
}
Object.assign(
  byId("language"),
  language === "ja" ? { textContent: "English", lang: "en" } : { textContent: "日本語", lang: "ja" },
);
byId("language").addEventListener("click", switchLanguage);
byId("new-run").addEventListener("click", () => attempt(askAgain));
byId("ask").addEventListener("click", () => attempt(askInWords));
for (const id of ["routines", "paused"]) byId(id).addEventListener("click", () => attempt(openRoutines));
byId("settings").addEventListener("click", () => attempt(openSettings));
byId("stop").addEventListener("click", () => attempt(stopAll));

// This comes before the live view, which takes all other keys.
addEventListener(
  "keydown",
  (event) => {
    const isS = event.code === "KeyS" || event.key.toLowerCase() === "s";
    if (!(isS && event.ctrlKey && event.altKey && event.shiftKey)) return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat) attempt(stopAll);
  },
  true,
);

// A new link may be pasted into a tab that shows the page already.
addEventListener("hashchange", () => location.reload());

attempt(async () => {
  if (await redeemToken()) toast(t("spentLink"), true);
  follow(onNews, onState);
});
