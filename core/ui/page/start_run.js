// The dialogs and calls that start a run from the page.

import { call } from "./daemon_client.js";
import { checkbox, dialog, faint, field, form, h, select } from "./dom.js";
import { t } from "./i18n.js";

/** @param {RunHeader} run */
export const urlOf = (run) => (run.feature === "browse" ? run.asked.replace(/^open /, "") : run.asked);

/** @param {RunHeader} [run] */
export const commandOf = (run) => (run?.feature === "desktop" ? "desktop" : "browse");

/** @param {NewBrowserRun} request */
export async function startBrowser(request) {
  /** @type {StartedRun} */
  const { run } = await call("open-browser", request);
  dispatchEvent(new CustomEvent("show-run", { detail: run }));
}

/** @param {WorkflowCommand} workflow @param {string | null} project */
export async function startWorkflow(workflow, project) {
  /** @type {StartedRun} */
  const { run } = await call("start-workflow", { workflow, project });
  dispatchEvent(new CustomEvent("show-run", { detail: run }));
}

/** @param {string | null} [first] */
export async function projectSelect(first) {
  /** @type {ProjectList} */
  const { projects } = await call("projects");
  const folders = new Set([first, ...projects.map(({ folder }) => folder)].filter((folder) => folder !== undefined));
  return select(
    [...folders].map((folder) => [folder || "", folder || t("noPolicy")]),
    first || "-",
  );
}

/** @param {RunHeader} [previous] */
export async function openTaskDialog(previous) {
  const project = await projectSelect(previous?.project);
  const task = h("textarea", { required: true, autofocus: true, rows: 4 }, previous?.asked);
  const environment = select(
    [
      ["browse", t("inBrowser")],
      ["desktop", t("onDesktop")],
    ],
    commandOf(previous),
  );
  const submit = async () => {
    await startWorkflow(
      { command: environment.value === "desktop" ? "desktop" : "browse", task: task.value },
      project.value || null,
    );
    modal.close();
  };
  const fields = [
    field(t("task"), task),
    field(t("where"), environment),
    field(t("project"), project),
    faint(t("taskHelp")),
  ];
  const modal = dialog(t("newTask"), form(submit, ...fields, h("button", { class: "primary" }, t("start"))));
}

/**
 * @param {RunHeader} [previous] the run whose address, name and project fill the form
 * @param {boolean} [isByHand]
 */
export async function openNewRunDialog(previous, isByHand = !previous) {
  const project = await projectSelect(previous?.project);
  const url = h("input", {
    required: true,
    autofocus: true,
    value: previous ? urlOf(previous) : "",
    placeholder: "https://",
  });
  const name = h("input", { required: true, value: previous?.name || "default" });
  const byHand = checkbox(t("byHand"), isByHand);
  const submit = async () => {
    await startBrowser({
      url: url.value,
      name: name.value.trim(),
      project: project.value || null,
      by_hand: byHand.input.checked,
    });
    modal.close();
  };
  const fields = [
    field(t("address"), url),
    previous?.plan.had_query && h("p", { class: "warning" }, t("urlMasked")),
    field(t("project"), project),
    field(t("runName"), name),
    byHand.element,
  ];
  const content = form(submit, ...fields, faint(t("newRunHelp")), h("button", { class: "primary" }, t("start")));
  const modal = dialog(t(previous ? "editAgain" : "newRun"), content);
}
