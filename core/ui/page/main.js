// The page's entry point. It connects the header, the approval queue and the run list to the daemon's feed.

import { showQueue } from "./approval_queue.js";
import { call, connectFeed, redeemToken } from "./daemon_client.js";
import { byId, toast, withErrorToast } from "./dom.js";
import { language, switchLanguage, t } from "./i18n.js";
import { openRoutines } from "./routines.js";
import { placeOfQuestions, refreshRuns, reportVisibleRuns, showRuns, updateLiveView } from "./run_list.js";
import { applyTheme, openSettings } from "./settings.js";
import { openNewRunDialog, openTaskDialog } from "./start_run.js";
import { changeSteadily } from "./steady_layout.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** The build of the daemon that this page first connected to. */
let build = "";

async function stopAll() {
  /** @type {StoppedRuns} */
  const { count } = await call("stop-all");
  toast(count > 0 ? t("stopped", { count }) : t("nothingToStop"));
}

/** @param {FeedEvent} event */
function onEvent(event) {
  if (event.type !== "overview") return updateLiveView(event);
  build = build || String(event.build);
  if (build !== String(event.build)) return location.reload();
  changeSteadily(() => {
    showRuns(event.runs, event.queue);
    showQueue(event.queue, event.unlisted, placeOfQuestions);
  });
  byId("paused").hidden = event.paused.length === 0;
  byId("paused").textContent = t("pausedSchedules", { names: event.paused.join(", ") });
}

/** @param {"open" | "disconnected" | "locked"} state */
function onState(state) {
  const isLocked = state === "locked";
  for (const element of [main, ...["ask", "routines", "new-run", "settings", "stop"].map(byId)])
    element.hidden = isLocked;
  byId("locked").hidden = !isLocked;
  byId("connection").textContent = state === "disconnected" ? t("disconnected") : "";
  main.toggleAttribute("inert", state !== "open");
  if (state === "open") {
    reportVisibleRuns();
    refreshRuns();
  } else changeSteadily(() => showQueue([], 0, placeOfQuestions));
  if (isLocked) document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
}

document.documentElement.lang = language;
applyTheme();
for (const element of document.querySelectorAll("[data-i18n]")) {
  element.textContent = t(/** @type {Parameters<typeof t>[0]} */ (element.getAttribute("data-i18n")));
}
Object.assign(
  byId("language"),
  language === "ja" ? { textContent: "English", lang: "en" } : { textContent: "日本語", lang: "ja" },
);
byId("language").addEventListener("click", switchLanguage);
byId("new-run").addEventListener("click", () => withErrorToast(openNewRunDialog));
byId("ask").addEventListener("click", () => withErrorToast(openTaskDialog));
for (const id of ["routines", "paused"]) byId(id).addEventListener("click", () => withErrorToast(openRoutines));
byId("settings").addEventListener("click", () => withErrorToast(openSettings));
byId("stop").addEventListener("click", () => withErrorToast(stopAll));

// The stop shortcut is handled in the capture phase, because the live view consumes all other keys.
addEventListener(
  "keydown",
  (event) => {
    const isS = event.code === "KeyS" || event.key.toLowerCase() === "s";
    if (!(isS && event.ctrlKey && event.altKey && event.shiftKey)) return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat) withErrorToast(stopAll);
  },
  true,
);

// Pasting a new link into this tab changes only the fragment, which would not redeem its token.
addEventListener("hashchange", () => location.reload());

withErrorToast(async () => {
  if (await redeemToken()) toast(t("linkExpired"), true);
  connectFeed(onEvent, onState);
});
