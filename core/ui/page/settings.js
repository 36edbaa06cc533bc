// The settings dialog. Each change is saved at once.

import { showApprovals } from "./adapters.js";
import { call } from "./daemon_client.js";
import { button, checkbox, dialog, faint, field, fill, h, select, table, toast, withErrorToast } from "./dom.js";
import { codeLabel, formatDate, t } from "./i18n.js";
import { showTiers } from "./site_tiers.js";
import { translate } from "./translate.js";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") || "auto";
}

export async function openSettings() {
  /** @type {SettingsView} */
  const { values, accounts, adapters } = await call("settings");
  const accountList = h("div");
  const approvals = h("div");
  const tiers = h("div");
  const drawTiers = () => showTiers(tiers, Number(values.answer_days) || null);

  /**
   * @template {HTMLInputElement | HTMLSelectElement} Control
   * @param {string} key
   * @param {Control} control
   * @param {() => unknown} read
   */
  function saveOnChange(key, control, read) {
    control.addEventListener("change", () =>
      withErrorToast(async () => {
        if (!control.reportValidity()) return;
        await call("change-settings", { values: { [key]: read() } });
        values[key] = read();
        toast(t("saved"));
        if (key === "answer_days") await drawTiers();
      }),
    );
    return control;
  }

  /** @param {string} key */
  function feature(key) {
    const { input, element } = checkbox(codeLabel("setting", key), values[key] === true);
    saveOnChange(key, input, () => input.checked);
    return element;
  }

  /** @param {string} key @param {"number" | "text"} [type] */
  function entry(key, type = "number") {
    const input = h("input", { type, min: 1, value: String(values[key] ?? "") });
    const read = () => (type === "number" ? input.valueAsNumber : input.value.trim()) || null;
    return field(codeLabel("setting", key), saveOnChange(key, input, read));
  }

  /** @param {string} key */
  function amount(key) {
    const input = h("input", { type: "number", min: 0, step: "any", value: String(values[key]) });
    return field(
      codeLabel("setting", key),
      saveOnChange(key, input, () => (input.value === "" ? null : input.valueAsNumber)),
    );
  }

  /** @param {string} key */
  function hosts(key) {
    const input = h("input", { value: String(values[key]).replace(/,/g, ", ") });
    return field(
      codeLabel("setting", key),
      saveOnChange(key, input, () => input.value.split(/[\s,、]+/).filter(Boolean)),
    );
  }

  const choices = (/** @type {string} */ kind, /** @type {string[]} */ all, /** @type {string} */ chosen) =>
    select(
      all.map((code) => [code, codeLabel(kind, code)]),
      chosen,
    );
  const backend = choices("backend", ["auto", "bubblewrap", "docker"], String(values.backend));
  const theme = choices("theme", ["auto", "light", "dark"], localStorage.getItem("theme") || "auto");
  theme.addEventListener("change", () => {
    localStorage.setItem("theme", theme.value);
    applyTheme();
  });
  const section = (/** @type {string} */ title, /** @type {Child[]} */ ...children) =>
    h("section", {}, h("h3", {}, title), ...children);
  const row = (/** @type {Child[]} */ ...children) => h("div", { class: "row" }, ...children);
  showAccounts(accountList, accounts);
  showApprovals(approvals, adapters);
  dialog(
    t("settings"),
    section(t("features"), row(feature("browse"), feature("desktop"), feature("test")), faint(t("featuresHelp"))),
    section(
      t("images"),
      row(
        field(
          t("setting.backend"),
          saveOnChange("backend", backend, () => backend.value),
        ),
        entry("browser_image", "text"),
      ),
    ),
    section(
      t("setting.model"),
      row(entry("model", "text"), entry("max_steps"), amount("max_minutes"), amount("max_usd")),
      row(hosts("page_text_to"), hosts("pictures_to")),
      faint(t("modelHelp")),
    ),
    section(t("accounts"), accountList),
    section(t("adapters"), approvals),
    section(t("tiers"), tiers, row(entry("answer_days")), faint(t("tiersHelp"))),
    section(t("limits"), row(entry("max_runs"), entry("run_idle_seconds")), faint(t("limitsHelp"))),
    section(t("retention"), row(entry("keep_files_days"), entry("keep_summaries_days")), faint(t("retentionHelp"))),
    section(t("appearance"), row(field(t("theme"), theme))),
  );
  await drawTiers();
}

/** @param {HTMLElement} container @param {AccountInfo[]} accounts */
function showAccounts(container, accounts) {
  const rows = accounts.map((account) => {
    const { name } = account;
    const forget = async () => {
      if (!confirm(t("forgetAccount", { name }))) return;
      await call("forget-account", { name });
      showAccounts(
        container,
        accounts.filter((other) => other !== account),
      );
    };
    return [
      name,
      "error" in account ? translate(account.error) : account.sites.join(", "),
      "saved" in account && `${formatDate(account.saved)} · ${codeLabel("store", account.store)}`,
      button(t("forget"), forget, "plain"),
    ];
  });
  fill(container, rows.length > 0 ? table([t("name"), t("sites"), t("savedAt"), ""], rows) : faint(t("noAccounts")));
}
