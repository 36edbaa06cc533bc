// The tests that failed in a run, with their pictures side by side.

import { launch } from "./ask.js";
import { button, checkbox, faint, fill, h } from "./dom.js";
import { call } from "./link.js";
import { thumbnail } from "./picture.js";
import { date, named, t } from "./words.js";

const ROLES = /** @type {const} */ (["expected", "actual", "diff"]);

/** @param {RunReport} report @returns {Child[]} */
export function troubles({ run, state, project, tests: found }) {
  if (!found) return [];
  const section = (/** @type {ScreenTest} */ { title, outcome, attempts }) => {
    const failure = [...attempts].reverse().find(({ error }) => error) || attempts[0];
    const pictures = Object.entries(failure.pictures);
    return h(
      "section",
      { class: "test" },
      h("h4", {}, `${named("test", outcome)}: ${title}`),
      ...pictures.map(([name, files]) => comparison(run, name, files, found)),
      h("pre", { tabindex: 0, dir: "ltr", class: "data" }, failure.error),
      ...attempts.flatMap(({ files }) => files).map((path) => fileLine(run, path)),
    );
  };
  const pushes = checkbox(t("pullRequest"), false);
  const mend = () => launch({ command: "test-mend", run, pull_request: pushes.input.checked }, project);
  const mending = [h("p", {}, button(t("mend"), mend), " ", t("mendMeans")), pushes.element];
  const offer = state === "failed" && !found.is_trial ? mending : [];
  return [...found.notes.map((note) => faint(note)), ...offer, ...found.tests.map(section)];
}

/** @param {string} run @param {string} path */
export function fileLine(run, path) {
  const open = async () => {
    /** @type {{ url: string }} */
    const { url } = await call("open-trace", { run, path });
    window.open(url, "_blank", "noopener,noreferrer");
  };
  return h(
    "p",
    {},
    h("span", { class: "path" }, path),
    " ",
    /(^|\/)trace\.zip$/.test(path) && button(t("openTrace"), open),
  );
}

/** @param {string} run @param {string} name @param {Comparison} files @param {NonNullable<RunReport["tests"]>} found */
function comparison(run, name, files, { baselines, is_trial }) {
  const baseline = baselines[name];
  const figure = (/** @type {typeof ROLES[number]} */ role) => {
    const [path, label] = [files[role], named("picture", role)];
    return h("figure", {}, h("figcaption", {}, label), path ? thumbnail(run, path, label) : faint(t("noSuchPicture")));
  };
  const accept = async () => {
    await call("accept-baseline", { run, actual: files.actual });
    fill(answer, t("baselineAccepted"));
  };
  const offer = !is_trial && files.actual && button(t("acceptBaseline"), accept);
  const answer = h("p", { role: "status" }, baseline?.run === run ? t("baselineAccepted") : offer);
  return h(
    "div",
    {},
    h("p", { class: "path" }, name),
    h("div", { class: "comparison" }, ...ROLES.map(figure)),
    baseline && faint(t("baselineOf", { version: baseline.version, by: baseline.by, date: date(baseline.at) })),
    answer,
  );
}
