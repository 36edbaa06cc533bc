// The dialog in which the user reviews and masks a run before sharing it. The archive holds only what is shown here.

import { call, fetchFile, pictureUrl } from "./daemon_client.js";
import { button, checkbox, dialog, faint, field, fill, form, h, toast } from "./dom.js";
import { codeLabel, formatSize, t } from "./i18n.js";
import { maskPicture } from "./image_mask.js";
import { answerText, handoverText, outcomeText, sortedByTime, stepText } from "./run_report.js";

const MASK = "████";

/**
 * Keeps Escape from closing the dialog and discarding the edits.
 * @param {Event} event
 */
const keepOpen = (event) => event.preventDefault();

/** @param {string} run */
export async function share(run) {
  /** @type {ShareReview} */
  const { report, writes, all } = await call("review-share", { run });
  const texts = Object.entries(textsOf(report, writes, all))
    .filter(([, text]) => text)
    .map(textPart);
  const isPicture = (/** @type {FileRecord} */ { path }) => /^(pictures|screenshots)\//.test(path);
  const pictures = report.files.filter(isPicture).map((file) => picturePart(run, file));
  const others = report.files
    .filter((file) => !isPicture(file) && !/^shares\/|^results\/page\.txt$/.test(file.path))
    .map(({ path, size: bytes }) => ({ path, ...checkbox(`${path} (${formatSize(bytes)})`, false) }));

  const word = h("input", { required: true, autocomplete: "off" });
  const maskWord = () => {
    const words = word.value.split(/[,、，]/).map((entry) => entry.trim());
    const counts = words.flatMap((entry) => texts.map(({ area }) => maskIn(area, entry)));
    const count = counts.reduce((sum, more) => sum + more, 0);
    word.dispatchEvent(new Event("input", { bubbles: true }));
    toast(t("maskedCount", { count }));
    word.value = "";
  };
  const outcome = h("div", { class: "outcome", role: "status" });
  const build = async () => {
    const isChosen = (/** @type {{ input: HTMLInputElement }} */ { input }) => input.checked;
    const files = [
      ...pictures.filter(isChosen).map(({ path, masked }) => [path, masked()]),
      ...others.filter(isChosen).map(({ path }) => [path, null]),
    ];
    const chosen = texts.filter(isChosen).map(({ name, area }) => [name, area.value]);
    /** @type {ArchiveLocation} */
    const { path, absolute_path } = await call("build-archive", {
      run,
      texts: Object.fromEntries(chosen),
      files: Object.fromEntries(files),
    });
    fill(
      outcome,
      h("p", {}, t("archiveAt")),
      h("p", { class: "path" }, absolute_path),
      button(t("download"), () => download(run, path)),
    );
    outcome.scrollIntoView({ block: "nearest" });
  };
  const review = dialog(
    t("share"),
    h("p", {}, t("shareHelp")),
    form(maskWord, h("div", { class: "row" }, field(t("wordToMask"), word), h("button", {}, t("maskWord")))),
    h("div", { class: "texts" }, ...texts.map(({ part }) => part)),
    pictures.length > 0 && h("h3", {}, t("pictures")),
    h("div", { class: "pictures" }, ...pictures.map(({ part }) => part)),
    others.length > 0 && h("h3", {}, t("otherFiles")),
    others.length > 0 && faint(t("notReviewed")),
    ...others.map(({ element }) => element),
    button(t("buildArchive"), build, "primary"),
    outcome,
  );
  review.classList.add("wide");
  review.addEventListener("input", () => {
    // Hide the link to an earlier archive, which still contains what the user is now removing.
    fill(outcome);
    review.addEventListener("cancel", keepOpen);
  });
}

/** @param {RunReport} report @param {RequestLog} writes @param {RequestLog} all */
function textsOf(report, writes, all) {
  const steps = report.steps.map(
    (step) => `${step.started} #${step.step} ${stepText(step)}: ${step.error || step.status} ${step.after || ""}`,
  );
  const handovers = report.handovers.map((handover) => `${handover.asked} ${handoverText(handover)}`);
  const line = (/** @type {AuditedRequest} */ request) =>
    `${request.time} ${request.method} ${request.url}: ${outcomeText(request)}`;
  return {
    result: [report.asked, `${codeLabel("state", report.state)}: ${report.summary}`, report.page]
      .filter(Boolean)
      .join("\n"),
    steps: [...steps, ...handovers].sort().join("\n"),
    sent: sortedByTime(writes)
      .map((request) => `${line(request)} (${answerText(request)})`)
      .join("\n"),
    trace: sortedByTime(all).map(line).join("\n"),
  };
}

/** @param {[string, string]} entry */
function textPart([name, text]) {
  const { input, element } = checkbox(codeLabel("tab", name), true);
  const area = h("textarea", { rows: 6, spellcheck: "false", "aria-label": `${name}.txt` }, text);
  return { name, input, area, part: h("div", {}, element, area) };
}

/** @param {string} run @param {FileRecord} recorded */
function picturePart(run, { path, login }) {
  const labels = new Map([
    [0, t("include")],
    [1, t("includeLogin")],
  ]);
  const { input, element } = checkbox(labels.get(login ?? -1) || t("includeUnchecked"), login === 0);
  const image = h("img", { alt: path });
  pictureUrl(run, path).then(
    (url) => (image.src = url),
    () => (input.checked = false),
  );
  const masked = () => (image.src.startsWith("data:") ? image.src.split(",")[1] : null);
  const type = path.endsWith(".png") ? "image/png" : "image/jpeg";
  const onMask = (/** @type {string} */ url) => {
    image.src = url;
    image.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const mask = button(t("maskPicture"), () => maskPicture(image.src, type, onMask), "plain");
  return { path, input, masked, part: h("figure", {}, image, h("figcaption", {}, element, mask)) };
}

/**
 * Masks a word, ignoring case, including its URL-encoded and JSON-escaped forms. Returns the number of matches.
 * @param {HTMLTextAreaElement} area
 * @param {string} word
 */
function maskIn(area, word) {
  const inUrl = [encodeURIComponent(word), encodeURI(word), new URLSearchParams({ "": word }).toString().slice(1)];
  const spellings = [word, JSON.stringify(word).slice(1, -1), ...inUrl].map((spelling) =>
    spelling.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"),
  );
  const parts = word ? area.value.split(new RegExp(spellings.join("|"), "i")) : [area.value];
  area.value = parts.join(MASK);
  return parts.length - 1;
}

/** @param {string} run @param {string} path */
async function download(run, path) {
  const href = URL.createObjectURL(await fetchFile(run, path));
  h("a", { href, download: path.replace(/.*\//, "") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
