// Renders a run's record for the tabs of its card: the result, the steps, all requests, and the writes.

import { faint, h, table } from "./dom.js";
import { codeLabel, formatDate, formatDuration, formatSize, formatTime, t } from "./i18n.js";
import { failedTests } from "./test_results.js";
import { thumbnail } from "./thumbnail.js";
import { translate } from "./translate.js";

const MAX_STEPS = 500;

/** @param {StepRecord} step */
export function stepText({ action, target, arguments: args }) {
  const shown = Object.entries(args).filter(([name, value]) => name !== "ref" && value !== false);
  return [action, target, ...shown.map(([name, value]) => `${name}: ${JSON.stringify(value)}`)]
    .filter(Boolean)
    .join(" ");
}

/** @param {HandoverRecord} handover */
export function handoverText({ reason, started, ended, outcome }) {
  const time = started ? ` ${formatTime(started)}–${ended ? formatTime(ended) : ""}` : "";
  return `${t("handover")}: ${codeLabel("reason", reason)}${time}${outcome ? ` · ${codeLabel("outcome", outcome)}` : ""}`;
}

/**
 * Says who allowed or refused a write.
 * @param {AuditedRequest} request
 */
export function answerText({ write, action, reason }) {
  if (write?.allow) return write.hold ? codeLabel("yes", write.scope || "once") : t("earlierApproval");
  if (write?.allow === false || reason === "denied") return t("youDenied");
  if (reason === "withheld") return t("wasWithheld");
  if (action === "withdrawn" || reason === "hold-expired") return t("noAnswer");
  return t(action === "forwarded" ? "policyAllowed" : "policyRefused");
}

/** @param {AuditedRequest} request */
export function outcomeText({ outcome, action, reason, status }) {
  return [codeLabel("outcome", outcome || action), status, reason].filter(Boolean).join(" · ");
}

/** @param {RunReport} report @returns {Child[]} */
export function result(report) {
  const { run, state, steps, holds, files, started, ended } = report;
  const last = [...steps].reverse().find(({ after }) => files.some(({ path }) => path === after))?.after;
  const sent = holds.filter(({ outcome }) => outcome === "sent").length;
  const time = ended && t("took", { time: formatDuration(Date.parse(ended) - Date.parse(started)) });
  const cost = report.cost_usd > 0 && t("cost", { usd: report.cost_usd.toFixed(4) });
  // Failed tests are listed below in full, so only the summary's first line is shown.
  const hasFailedTests = report.tests?.tests.some(({ outcome }) => outcome === "failed");
  const downloads = files.filter(({ path }) => path.startsWith("downloads/"));
  const summary = hasFailedTests && state === "failed" ? report.summary.split("\n")[0] : report.summary;
  const isModelsAnswer = state === "done" && ["task", "desktop"].includes(report.feature);
  const text = h(
    "div",
    {},
    !(hasFailedTests && state === "failed") &&
      h("p", { class: state === "unknown" && "warning" }, codeLabel("result", state)),
    (["failed", "unknown"].includes(state) || (ended && !["browse", "site"].includes(report.feature))) &&
      h("p", { class: "summary" }, isModelsAnswer ? summary : translate(summary)),
    faint(
      [t("stepCount", { count: steps.length }), t("sentCount", { count: sent }), time, cost]
        .filter(Boolean)
        .join(" · "),
    ),
    ...downloads.map((file) => h("p", { class: "path" }, `${file.path} (${formatSize(file.size)})`)),
    h("p", { class: "path" }, report.folder),
  );
  return [
    h("div", { class: "result" }, text, ended && last && thumbnail(run, last, t("lastPicture"))),
    report.feature === "site" && report.page && h("pre", { tabindex: 0, dir: "ltr", class: "data" }, report.page),
    ...failedTests(report),
    ...(!ended || ["test", "desktop"].includes(report.feature) ? [] : changesSincePrevious(report)),
  ];
}

/** @param {RunReport} report @returns {Child[]} */
function changesSincePrevious({ previous }) {
  const heading = h("h4", {}, t("difference"));
  if (!previous) return [heading, faint(t("noPreviousRun"))];
  const { changes, count } = previous;
  const previousLine = faint(
    t("previousRun", { date: formatDate(previous.started), state: codeLabel("state", previous.state) }),
  );
  if (!changes) return [heading, previousLine, faint(t("notComparable"))];
  const lines = changes.map(({ added, text }) =>
    h(added ? "ins" : "del", {}, `${added ? "+" : "−"} ${text.replace(/^- (text: )?/, "")}`),
  );
  const more = count > changes.length && faint(t("andMore", { count: count - changes.length }));
  return [
    heading,
    previousLine,
    count === 0 ? h("p", {}, t("samePage")) : h("div", { class: "changes" }, ...lines),
    more,
  ];
}

/** @param {RunReport} report @returns {Child[]} */
export function steps({ run, steps: all, holds, handovers, files }) {
  const paths = new Set(files.map(({ path }) => path));
  const screenshot = (/** @type {string | null} */ path, /** @type {string} */ label) =>
    path && paths.has(path) && thumbnail(run, path, label);
  const rows = all.slice(-MAX_STEPS).map((step) => {
    const stepHolds = holds.filter((hold) => hold.step === step.step).slice(0, 5);
    const text = h(
      "div",
      {},
      h("p", { class: "step" }, stepText(step)),
      step.reason && h("p", {}, step.reason),
      faint(
        [`#${step.step}`, formatTime(step.started), codeLabel("status", step.status || "open"), translate(step.error)]
          .filter(Boolean)
          .join(" · "),
      ),
      ...stepHolds.map((hold) =>
        faint(`${hold.method || hold.kind} ${hold.url} · ${codeLabel("outcome", hold.outcome || "open")}`),
      ),
    );
    return {
      time: step.started,
      row: h("li", {}, text, screenshot(step.before, t("before")), screenshot(step.after, t("after"))),
    };
  });
  for (const handover of handovers) {
    rows.push({ time: handover.asked, row: h("li", { class: "handover" }, handoverText(handover)) });
  }
  rows.sort((a, b) => a.time.localeCompare(b.time));
  const earlier = all.length > MAX_STEPS && faint(t("latestOf", { shown: MAX_STEPS, count: all.length }));
  return [earlier, rows.length > 0 ? h("ol", { class: "steps" }, ...rows.map(({ row }) => row)) : faint(t("noSteps"))];
}

/** @param {RequestLog} log */
export const sortedByTime = ({ requests }) => [...requests].sort((a, b) => Date.parse(a.time) - Date.parse(b.time));

/** @param {AuditedRequest} request */
const requestCell = ({ method, url }) => h("span", { class: "path" }, h("b", {}, method || "?"), " ", url);

/** @param {RequestLog} log @param {string} ifNone @param {() => Node} draw @returns {Child[]} */
function requestList({ requests, count, expired }, ifNone, draw) {
  if (count === 0) return [faint(expired ? t("expired") : ifNone)];
  return [count > requests.length && faint(t("latestOf", { shown: requests.length, count })), draw()];
}

/** @param {RequestLog} log */
export function trace(log) {
  const rows = sortedByTime(log).map((request) => [
    formatTime(request.time),
    requestCell(request),
    outcomeText(request),
  ]);
  return requestList(log, t("noRequests"), () => table([t("time"), t("request"), t("outcome")], rows));
}

/** @param {RequestLog} log */
export function sent(log) {
  const rows = sortedByTime(log).map((request) => [
    formatTime(request.time),
    requestCell(request),
    answerText(request),
    h("span", { class: request.outcome === "unknown" && "warning" }, outcomeText(request)),
  ]);
  return requestList(log, t("noWrites"), () => table([t("time"), t("request"), t("answer"), t("outcome")], rows));
}
