// The dialogs that save, show and list routines.

import { call } from "./daemon_client.js";
import { button, dialog, faint, field, fill, form, h, table, toast } from "./dom.js";
import { language, t } from "./i18n.js";
import { openScheduleDialog, scheduleStatus } from "./schedule.js";
import { projectSelect, startWorkflow } from "./start_run.js";
import { translate } from "./translate.js";

/** @returns {Promise<RoutinesAndSchedules>} */
const fetchAll = () => call("routines", { language });

/** @param {RunHeader} run */
export async function saveRoutine({ run, project, feature }) {
  const { routines } = await fetchAll();
  const name = h("input", { required: true, autofocus: true, autocomplete: "off", maxlength: 64 });
  const submit = h("button", { class: "primary" }, t("save"));
  name.addEventListener("input", () => {
    submit.textContent = t(routines.some((routine) => routine.name === name.value.trim()) ? "saveVersion" : "save");
  });
  const save = async () => {
    /** @type {RoutineSaved} */
    const { left_out, inputs } = await call("save-routine", { run, name: name.value, language });
    modal.close();
    const needed = inputs.filter((input) => input.default === null).map((input) => input.name);
    const notes = [
      left_out.length > 0 && t("leftOut", { steps: left_out.join(", ") }),
      needed.length > 0 && t("requiredInputs", { names: needed.join(", ") }),
    ].filter(Boolean);
    if (notes.length > 0) toast(notes.join(" "));
    await openRoutine(name.value.trim(), project);
  };
  const modal = dialog(
    t("saveRoutine"),
    form(save, field(t("name"), name), faint(t(feature === "desktop" ? "planHelp" : "routineHelp")), submit),
  );
}

/** @param {string} name @param {string | null} [folder] the project to offer first */
export async function openRoutine(name, folder) {
  const [{ routines }, project] = await Promise.all([fetchAll(), projectSelect(folder)]);
  const routine = routines.find((candidate) => candidate.name === name);
  if (!routine) throw new Error(t("routineMissing"));
  if ("error" in routine) throw new Error(translate(routine.error));
  const boxes = routine.inputs.map((input) => {
    const box = h(
      "textarea",
      { rows: Math.min((input.default || "").split("\n").length, 8), required: input.default === null },
      input.default,
    );
    return { input, box };
  });
  // The daemon escapes invisible characters in the defaults that it sends, so only edited values are sent back.
  const inputs = () =>
    Object.fromEntries(
      boxes.flatMap(({ input, box }) => (box.value === input.default ? [] : [[input.name, box.value]])),
    );
  const run = async () => {
    await startWorkflow({ command: "routine-run", name, inputs: inputs() }, project.value || null);
    document.querySelectorAll("dialog").forEach((open) => open.close());
  };
  const showCode = async () => {
    /** @type {RoutineCode} */
    const { code } = await call("routine-code", { name });
    dialog(name, h("pre", { tabindex: 0, dir: "ltr" }, code));
  };
  const makeTest = async () => {
    if (!project.value) throw new Error(t("testNeedsProject"));
    /** @type {TestBranch} */
    const written = await call("make-test", { name, project: project.value });
    fill(testStatus, t("testWritten", written));
  };
  const schedule = h("div");
  const testStatus = h("p", { role: "status" });
  const drawSchedule = async () => {
    const found = (await fetchAll()).schedules.find((entry) => entry.routine === name);
    fill(schedule, ...(found ? scheduleStatus(found, drawSchedule) : []));
  };
  const replayButtons = [
    button(t("schedule"), () =>
      openScheduleDialog({ routine: name, project: project.value || null, inputs: inputs() }, drawSchedule),
    ),
    button(t("makeTest"), makeTest),
    button(t("showPlaywright"), showCode),
  ];
  const buttons = h(
    "div",
    { class: "actions" },
    h("button", { class: "primary" }, t("runNow")),
    ...(routine.is_plan ? [faint(t("planHelp"))] : replayButtons),
  );
  dialog(
    t("routineTitle", { name, version: routine.version }),
    h("div", { class: "lines" }, ...routine.lines.map((line) => h("p", {}, line))),
    form(run, ...boxes.map(({ input, box }) => field(input.name, box)), field(t("project"), project), buttons),
    testStatus,
    schedule,
  );
  await drawSchedule();
}

export async function openRoutines() {
  const { routines, schedules } = await fetchAll();
  const rows = routines.map((routine) => {
    const { name } = routine;
    const schedule = schedules.find((entry) => entry.routine === name);
    const when = schedule && (schedule.paused ? h("span", { class: "warning" }, t("paused")) : translate(schedule.next));
    return [
      button(name, () => openRoutine(name, schedule?.project), "plain"),
      "error" in routine ? translate(routine.error) : routine.task,
      when,
    ];
  });
  dialog(t("routines"), rows.length > 0 ? table([t("name"), t("task"), t("nextRun")], rows) : faint(t("noRoutines")));
}

/** @param {RunHeader} run */
export async function startRepair({ routine, project }) {
  await startWorkflow({ command: "routine-repair", name: routine || "" }, project);
  toast(t("repairAsked"));
}
