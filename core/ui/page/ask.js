// Starting a run from the page.

import { checkbox, dialog, faint, field, form, h, select } from "./dom.js";
import { call } from "./link.js";
import { t } from "./words.js";

/** @param {Run} run */
export const urlOf = (run) => (run.feature === "browse" ? run.asked.replace(/^open /, "") : run.asked);

/** @param {Run} [run] */
export const commandOf = (run) => (run?.feature === "desktop" ? "desktop" : "browse");

/** @param {{ url: string, name: string, project: string | null, by_hand: boolean }} wanted */
export async function start(wanted) {
  /** @type {{ run: string }} */
  const { run } = await call("again", wanted);
  dispatchEvent(new CustomEvent("show-run", { detail: run }));
}

/** @param {Record<string, unknown>} flight @param {string | null} project */
export async function launch(flight, project) {
  /** @type {{ run: string }} */
  const { run } = await call("launch", { flight, project });
  dispatchEvent(new CustomEvent("show-run", { detail: run }));
}

/** @param {string | null} [first] */
export async function chooseProject(first) {
  /** @type {{ projects: Project[] }} */
  const { projects } = await call("projects");
  const folders = new Set([first, ...projects.map(({ folder }) => folder)].filter((it) => it !== undefined));
  return select(
    [...folders].map((folder) => [folder || "", folder || t("noPolicy")]),
    first || "-",
  );
}

/** @param {Run} [earlier] */
export async function askInWords(earlier) {
  const project = await chooseProject(earlier?.project);
  const task = h("textarea", { required: true, autofocus: true, rows: 4 }, earlier?.asked);
  const place = select(
    [
      ["browse", t("inBrowser")],
      ["desktop", t("onDesktop")],
    ],
    commandOf(earlier),
  );
  const submit = async () => {
    await launch({ command: place.value, task: task.value }, project.value || null);
    asking.close();
  };
  const fields = [
    field(t("task"), task),
    field(t("where"), place),
    field(t("project"), project),
    faint(t("taskMeans")),
  ];
  const asking = dialog(t("askInWords"), form(submit, ...fields, h("button", { class: "primary" }, t("start"))));
}

/**
 * @param {Run} [earlier] the run to start from
 * @param {boolean} [isByHand]
 */
export async function askAgain(earlier, isByHand = !earlier) {
  const project = await chooseProject(earlier?.project);
  const url = h("input", {
    required: true,
    autofocus: true,
    value: earlier ? urlOf(earlier) : "",
    placeholder: "https://",
  });
  const name = h("input", { required: true, value: earlier?.name || "default" });
  const byHand = checkbox(t("byHand"), isByHand);
  const submit = async () => {
    await start({
      url: url.value,
      name: name.value.trim(),
      project: project.value || null,
      by_hand: byHand.input.checked,
    });
    asking.close();
  };
  const fields = [
    field(t("address"), url),
    earlier?.plan.had_query && h("p", { class: "warning" }, t("queryGone")),
    field(t("project"), project),
    field(t("runName"), name),
    byHand.element,
  ];
  const content = form(submit, ...fields, faint(t("againMeans")), h("button", { class: "primary" }, t("start")));
  const asking = dialog(t(earlier ? "editAgain" : "newRun"), content);
}
