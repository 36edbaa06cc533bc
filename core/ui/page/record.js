// A run's record in words: its result, its steps, its requests and its writes.

import { faint, h, table } from "./dom.js";
import { thumbnail } from "./picture.js";
import { troubles } from "./tests.js";
import { clock, date, named, size, span, t } from "./words.js";

const MAX_STEPS = 500;

/** @param {Step} step */
export function stepText({ action, target, arguments: given }) {
  const shown = Object.entries(given).filter(([name, value]) => name !== "ref" && value !== false);
  return [action, target, ...shown.map(([name, value]) => `${name}: ${JSON.stringify(value)}`)]
    .filter(Boolean)
    .join(" ");
}

/** @param {Handover} handover */
export function handoverText({ reason, started, ended, outcome }) {
  const time = started ? ` ${clock(started)}–${ended ? clock(ended) : ""}` : "";
  return `${t("handover")}: ${named("reason", reason)}${time}${outcome ? ` · ${named("outcome", outcome)}` : ""}`;
}

/**
 * Who let a write pass, or stopped it.
 * @param {LoggedRequest} request
 */
export function answerText({ write, action, reason }) {
  if (write?.allow) return write.hold ? named("yes", write.scope || "once") : t("earlierYes");
  if (write?.allow === false || reason === "denied") return t("youDenied");
  if (action === "withdrawn" || reason === "hold-expired") return t("noAnswer");
  return t(action === "forwarded" ? "policyAllowed" : "policyRefused");
}

/** @param {LoggedRequest} request */
export function outcomeText({ outcome, action, reason, status }) {
  return [named("outcome", outcome || action), status, reason].filter(Boolean).join(" · ");
}

/** @param {RunReport} report @returns {Child[]} */
export function result(report) {
  const { run, state, steps, holds, files, started, ended } = report;
  const last = [...steps].reverse().find(({ after }) => files.some(({ path }) => path === after))?.after;
  const sent = holds.filter(({ outcome }) => outcome === "sent").length;
  const time = ended && t("took", { time: span(Date.parse(ended) - Date.parse(started)) });
  const cost = report.cost_usd > 0 && t("cost", { usd: report.cost_usd.toFixed(4) });
  // Those are listed below, with all that the summary says of them.
  const hasTests = report.tests?.tests.some(({ outcome }) => outcome === "failed");
  const downloads = files.filter(({ path }) => path.startsWith("downloads/"));
  const words = h(
    "div",
    {},
    !(hasTests && state === "failed") && h("p", { class: state === "unknown" && "warning" }, named("result", state)),
    (["failed", "unknown"].includes(state) || (ended && !["browse", "site"].includes(report.feature))) &&
      h("p", { class: "summary" }, hasTests && state === "failed" ? report.summary.split("\n")[0] : report.summary),
    faint(
      [t("stepCount", { count: steps.length }), t("sentCount", { count: sent }), time, cost]
        .filter(Boolean)
        .join(" · "),
    ),
    ...downloads.map((file) => h("p", { class: "path" }, `${file.path} (${size(file.size)})`)),
    h("p", { class: "path" }, report.folder),
  );
  return [
    h("div", { class: "result" }, words, ended && last && thumbnail(run, last, t("lastPicture"))),
    report.feature === "site" && report.page && h("pre", { tabindex: 0, dir: "ltr", class: "data" }, report.page),
    ...troubles(report),
    ...(["test", "desktop"].includes(report.feature) ? [] : difference(report)),
  ];
}

/** @param {RunReport} report @returns {Child[]} */
function difference({ previous, ended }) {
  const heading = h("h4", {}, t("difference"));
  if (!previous) return [heading, faint(t("firstSuch"))];
  const { changes, count } = previous;
  const then = faint(t("lastSuch", { date: date(previous.started), state: named("state", previous.state) }));
  if (!changes) return [heading, then, faint(t(ended ? "notComparable" : "comparedLater"))];
  const lines = changes.map(({ added, text }) =>
    h(added ? "ins" : "del", {}, `${added ? "+" : "−"} ${text.replace(/^- (text: )?/, "")}`),
  );
  const more = count > changes.length && faint(t("andMore", { count: count - changes.length }));
  return [heading, then, count === 0 ? h("p", {}, t("samePage")) : h("div", { class: "changes" }, ...lines), more];
}

/** @param {RunReport} report @returns {Child[]} */
export function steps({ run, steps: all, holds, handovers, files }) {
  const paths = new Set(files.map(({ path }) => path));
  const shot = (/** @type {string | null} */ path, /** @type {string} */ label) =>
    path && paths.has(path) && thumbnail(run, path, label);
  const rows = all.slice(-MAX_STEPS).map((step) => {
    const own = holds.filter((hold) => hold.step === step.step).slice(0, 5);
    const words = h(
      "div",
      {},
      h("p", { class: "step" }, stepText(step)),
      step.reason && h("p", {}, step.reason),
      faint(
        [`#${step.step}`, clock(step.started), named("status", step.status || "open"), step.error]
          .filter(Boolean)
          .join(" · "),
      ),
      ...own.map((hold) =>
        faint(`${hold.method || hold.kind} ${hold.url} · ${named("outcome", hold.outcome || "open")}`),
      ),
    );
    return {
      time: step.started,
      row: h("li", {}, words, shot(step.before, t("before")), shot(step.after, t("after"))),
    };
  });
  rows.push(...handovers.map((it) => ({ time: it.asked, row: h("li", { class: "by-hand" }, handoverText(it)) })));
  rows.sort((a, b) => a.time.localeCompare(b.time));
  const earlier = all.length > MAX_STEPS && faint(t("latestOf", { shown: MAX_STEPS, count: all.length }));
  return [earlier, rows.length > 0 ? h("ol", { class: "steps" }, ...rows.map(({ row }) => row)) : faint(t("noSteps"))];
}

/** @param {Requests} found */
export const inOrder = ({ requests }) => [...requests].sort((a, b) => Date.parse(a.time) - Date.parse(b.time));

/** @param {LoggedRequest} request */
const requestCell = ({ method, url }) => h("span", { class: "path" }, h("b", {}, method || "?"), " ", url);

/** @param {Requests} found @param {string} ifNone @param {() => Node} draw @returns {Child[]} */
function listed({ requests, count, expired }, ifNone, draw) {
  if (count === 0) return [faint(expired ? t("expired") : ifNone)];
  return [count > requests.length && faint(t("latestOf", { shown: requests.length, count })), draw()];
}

/** @param {Requests} found */
export function trace(found) {
  const rows = inOrder(found).map((it) => [clock(it.time), requestCell(it), outcomeText(it)]);
  return listed(found, t("noRequests"), () => table([t("time"), t("request"), t("outcome")], rows));
}

/** @param {Requests} found */
export function sent(found) {
  const rows = inOrder(found).map((it) => [
    clock(it.time),
    requestCell(it),
    answerText(it),
    h("span", { class: it.outcome === "unknown" && "warning" }, outcomeText(it)),
  ]);
  return listed(found, t("noWrites"), () => table([t("time"), t("request"), t("answer"), t("outcome")], rows));
}
