// The tests that failed in a run, with their pictures side by side.

import { call, fetchFile } from "./daemon_client.js";
import { button, checkbox, dialog, faint, fill, h } from "./dom.js";
import { codeLabel, formatDate, t } from "./i18n.js";
import { startWorkflow } from "./start_run.js";
import { thumbnail } from "./thumbnail.js";
import { translate } from "./translate.js";

const ROLES = /** @type {const} */ (["expected", "actual", "diff"]);

/** @param {RunReport} report @returns {Child[]} */
export function failedTests({ run, state, project, tests: results }) {
  if (!results) return [];
  const section = (/** @type {TestCase} */ { title, outcome, attempts }) => {
    const failure = [...attempts].reverse().find(({ error }) => error) || attempts[0];
    const pictures = Object.entries(failure.pictures);
    return h(
      "section",
      { class: "test" },
      h("h4", {}, `${codeLabel("test", outcome)}: ${title}`),
      ...pictures.map(([name, files]) => comparison(run, name, files, results)),
      h("pre", { tabindex: 0, dir: "ltr", class: "data" }, failure.error),
      ...attempts.flatMap(({ files }) => files).map((path) => fileLine(run, path)),
    );
  };
  const pullRequest = checkbox(t("pullRequest"), false);
  const mend = () => startWorkflow({ command: "test-mend", run, pull_request: pullRequest.input.checked }, project);
  const mendControls = [h("p", {}, button(t("mend"), mend), " ", t("mendHelp")), pullRequest.element];
  const offer = state === "failed" && !results.is_trial ? mendControls : [];
  return [...results.notes.map((note) => faint(translate(note))), ...offer, ...results.tests.map(section)];
}

/** @param {string} run @param {string} path */
export function fileLine(run, path) {
  const open = async () => {
    /** @type {TraceAddress} */
    const { url } = await call("open-trace", { run, path });
    window.open(url, "_blank", "noopener,noreferrer");
  };
  return h(
    "p",
    {},
    h("span", { class: "path" }, path),
    " ",
    /(^|\/)trace\.zip$/.test(path) && button(t("openTrace"), open),
    path.endsWith(".webm") && button(t("playVideo"), () => playVideo(run, path)),
  );
}

/** @param {string} run @param {string} path */
async function playVideo(run, path) {
  const src = URL.createObjectURL(new Blob([await fetchFile(run, path)], { type: "video/webm" }));
  const video = h("video", { src, controls: true, autoplay: true, "aria-label": t("tab.video") });
  video.addEventListener("error", () => video.replaceWith(faint(t("videoUnplayable"))));
  dialog(path, video).addEventListener("close", () => URL.revokeObjectURL(src));
}

/** @param {string} run @param {string} name @param {TestAttempt["pictures"][string]} files @param {TestReport} results */
function comparison(run, name, files, { baselines, is_trial }) {
  const baseline = baselines[name];
  const figure = (/** @type {typeof ROLES[number]} */ role) => {
    const [path, label] = [files[role], codeLabel("picture", role)];
    return h("figure", {}, h("figcaption", {}, label), path ? thumbnail(run, path, label) : faint(t("noSuchPicture")));
  };
  const accept = async () => {
    await call("accept-baseline", { run, actual: files.actual || "" });
    fill(answer, t("baselineAccepted"));
  };
  const offer = !is_trial && files.actual && button(t("acceptBaseline"), accept);
  const answer = h("p", { role: "status" }, baseline?.run === run ? t("baselineAccepted") : offer);
  return h(
    "div",
    {},
    h("p", { class: "path" }, name),
    h("div", { class: "comparison" }, ...ROLES.map(figure)),
    baseline && faint(t("baselineOf", { version: baseline.version, by: baseline.by, date: formatDate(baseline.at) })),
    answer,
  );
}
