// Routines on the page: saving one, its steps and its buttons, and the list of all.

import { chooseProject, launch } from "./ask.js";
import { button, dialog, faint, field, fill, form, h, table, toast } from "./dom.js";
import { call } from "./link.js";
import { askSchedule, scheduleOf } from "./schedule.js";
import { language, t } from "./words.js";

/** @returns {Promise<{ routines: Routine[], schedules: Schedule[] }>} */
const fetchAll = () => call("routines", { language });

/** @param {Run} run */
export async function saveRoutine({ run, project, feature }) {
  const { routines } = await fetchAll();
  const name = h("input", { required: true, autofocus: true, autocomplete: "off", maxlength: 64 });
  const submit = h("button", { class: "primary" }, t("save"));
  name.addEventListener("input", () => {
    submit.textContent = t(routines.some((it) => it.name === name.value.trim()) ? "saveVersion" : "save");
  });
  const save = async () => {
    /** @type {{ left_out: number[], inputs: { name: string, default: string | null }[] }} */
    const { left_out, inputs } = await call("save-routine", { run, name: name.value, language });
    asking.close();
    const needed = inputs.filter((input) => input.default === null).map((input) => input.name);
    const notes = [
      left_out.length > 0 && t("leftOut", { steps: left_out.join(", ") }),
      needed.length > 0 && t("mustGive", { names: needed.join(", ") }),
    ].filter(Boolean);
    if (notes.length > 0) toast(notes.join(" "));
    await openRoutine(name.value.trim(), project);
  };
  const asking = dialog(
    t("saveRoutine"),
    form(save, field(t("accountName"), name), faint(t(feature === "desktop" ? "planMeans" : "routineMeans")), submit),
  );
}

/** @param {string} name @param {string | null} [folder] the project to offer first */
export async function openRoutine(name, folder) {
  const [{ routines }, project] = await Promise.all([fetchAll(), chooseProject(folder)]);
  const routine = routines.find((it) => it.name === name);
  if (!routine || routine.error) throw new Error(routine?.error || t("routineGone"));
  const boxes = routine.inputs.map((input) => {
    const box = h(
      "textarea",
      { rows: Math.min((input.default || "").split("\n").length, 8), required: input.default === null },
      input.default,
    );
    return { input, box };
  });
  // What the page shows of a value has its odd characters spelt out, so only one that was edited is sent.
  const inputs = () =>
    Object.fromEntries(
      boxes.flatMap(({ input, box }) => (box.value === input.default ? [] : [[input.name, box.value]])),
    );
  const run = async () => {
    await launch({ command: "routine-run", name, inputs: inputs() }, project.value || null);
    document.querySelectorAll("dialog").forEach((open) => open.close());
  };
  const showCode = async () => {
    /** @type {{ code: string }} */
    const { code } = await call("code", { name });
    dialog(name, h("pre", { tabindex: 0, dir: "ltr" }, code));
  };
  const makeTest = async () => {
    if (!project.value) throw new Error(t("testNeedsProject"));
    /** @type {{ file: string, branch: string }} */
    const made = await call("make-test", { name, project: project.value });
    fill(said, t("testMade", made));
  };
  const [schedule, said] = [h("div"), h("p", { role: "status" })];
  const drawSchedule = async () => {
    const found = (await fetchAll()).schedules.find((it) => it.routine === name);
    fill(schedule, ...(found ? scheduleOf(found, drawSchedule) : []));
  };
  const forReplay = [
    button(t("schedule"), () =>
      askSchedule({ routine: name, project: project.value || null, inputs: inputs() }, drawSchedule),
    ),
    button(t("makeTest"), makeTest),
    button(t("showPlaywright"), showCode),
  ];
  const buttons = h(
    "div",
    { class: "actions" },
    h("button", { class: "primary" }, t("runNow")),
    ...(routine.is_plan ? [faint(t("planMeans"))] : forReplay),
  );
  dialog(
    t("routineTitle", { name, version: routine.version }),
    h("div", { class: "lines" }, ...routine.lines.map((line) => h("p", {}, line))),
    form(run, ...boxes.map(({ input, box }) => field(input.name, box)), field(t("project"), project), buttons),
    said,
    schedule,
  );
  await drawSchedule();
}

export async function openRoutines() {
  const { routines, schedules } = await fetchAll();
  const rows = routines.map(({ name, task, error }) => {
    const schedule = schedules.find((it) => it.routine === name);
    const when = schedule && (schedule.paused ? h("span", { class: "warning" }, t("paused")) : schedule.next);
    return [button(name, () => openRoutine(name, schedule?.project), "plain"), error || task, when];
  });
  dialog(
    t("routines"),
    rows.length > 0 ? table([t("accountName"), t("task"), t("nextRun")], rows) : faint(t("noRoutines")),
  );
}

/** @param {Run} run */
export async function askRepair({ routine, project }) {
  await launch({ command: "routine-repair", name: routine }, project);
  toast(t("repairAsked"));
}
