// Starting a run from the page.

import { checkbox, dialog, faint, field, form, h, select } from "./dom.js";
import { call } from "./link.js";
import { t } from "./words.js";

/** @param {Run} run */
export const urlOf = (run) => run.asked.replace(/^open /, "");

/** @param {{ url: string, name: string, project: string | null, by_hand: boolean }} wanted */
export async function start(wanted) {
  /** @type {{ run: string }} */
  const { run } = await call("again", wanted);
  dispatchEvent(new CustomEvent("show-run", { detail: run }));
}

/**
 * @param {Run} [earlier] the run to start from
 * @param {boolean} [isByHand]
 */
export async function askAgain(earlier, isByHand = !earlier) {
  /** @type {{ projects: Project[] }} */
  const { projects } = await call("projects");
  const url = h("input", {
    required: true,
    autofocus: true,
    value: earlier ? urlOf(earlier) : "",
    placeholder: "https://",
  });
  const name = h("input", { required: true, value: earlier?.name || "default" });
  const folders = new Set(
    [earlier && earlier.project, ...projects.map(({ folder }) => folder)].filter((it) => it !== undefined),
  );
  const project = select(
    [...folders].map((folder) => [folder || "", folder || t("noPolicy")]),
    earlier?.project || "-",
  );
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
