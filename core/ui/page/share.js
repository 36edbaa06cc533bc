// The review before an archive is built. What stands here is all that goes in.

import { button, checkbox, dialog, faint, field, fill, form, h, toast } from "./dom.js";
import { call, file, picture } from "./link.js";
import { maskPicture } from "./mask.js";
import { answerText, handoverText, inOrder, outcomeText, stepText } from "./record.js";
import { named, size, t } from "./words.js";

const MASK = "████";

/**
 * Escape must not throw edits away.
 * @param {Event} event
 */
const keepOpen = (event) => event.preventDefault();

/** @param {string} run */
export async function share(run) {
  /** @type {{ report: RunReport, writes: Requests, all: Requests }} */
  const { report, writes, all } = await call("review", { run });
  const texts = Object.entries(textsOf(report, writes, all))
    .filter(([, text]) => text)
    .map(textPart);
  const isPicture = (/** @type {RecordedFile} */ { path }) => /^(pictures|screenshots)\//.test(path);
  const pictures = report.files.filter(isPicture).map((it) => picturePart(run, it));
  const others = report.files
    .filter((it) => !isPicture(it) && !/^shares\/|^results\/page\.txt$/.test(it.path))
    .map(({ path, size: bytes }) => ({ path, ...checkbox(`${path} (${size(bytes)})`, false) }));

  const word = h("input", { required: true, autocomplete: "off" });
  const maskWord = () => {
    const words = word.value.split(/[,、，]/).map((it) => it.trim());
    const count = words.flatMap((it) => texts.map(({ area }) => maskIn(area, it))).reduce((sum, it) => sum + it, 0);
    word.dispatchEvent(new Event("input", { bubbles: true }));
    toast(t("maskedCount", { count }));
    word.value = "";
  };
  const outcome = h("div", { class: "outcome", role: "status" });
  const build = async () => {
    const isChosen = (/** @type {{ input: HTMLInputElement }} */ { input }) => input.checked;
    const files = [
      ...pictures.filter(isChosen).map((it) => [it.path, it.masked()]),
      ...others.filter(isChosen).map((it) => [it.path, null]),
    ];
    const chosen = texts.filter(isChosen).map(({ name, area }) => [name, area.value]);
    /** @type {{ path: string, whole: string }} */
    const { path, whole } = await call("share", {
      run,
      texts: Object.fromEntries(chosen),
      files: Object.fromEntries(files),
    });
    fill(
      outcome,
      h("p", {}, t("archiveAt")),
      h("p", { class: "path" }, whole),
      button(t("download"), () => download(run, path)),
    );
    outcome.scrollIntoView({ block: "nearest" });
  };
  const review = dialog(
    t("share"),
    h("p", {}, t("shareMeans")),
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
    // An archive that was built before this change has what the person is taking out.
    fill(outcome);
    review.addEventListener("cancel", keepOpen);
  });
}

/** @param {RunReport} report @param {Requests} writes @param {Requests} all */
function textsOf(report, writes, all) {
  const steps = report.steps.map(
    (it) => `${it.started} #${it.step} ${stepText(it)}: ${it.error || it.status} ${it.after || ""}`,
  );
  const handovers = report.handovers.map((it) => `${it.asked} ${handoverText(it)}`);
  const line = (/** @type {LoggedRequest} */ it) => `${it.time} ${it.method} ${it.url}: ${outcomeText(it)}`;
  return {
    result: [report.asked, `${named("state", report.state)}: ${report.summary}`, report.page]
      .filter(Boolean)
      .join("\n"),
    steps: [...steps, ...handovers].sort().join("\n"),
    sent: inOrder(writes)
      .map((it) => `${line(it)} (${answerText(it)})`)
      .join("\n"),
    trace: inOrder(all).map(line).join("\n"),
  };
}

/** @param {[string, string]} entry */
function textPart([name, text]) {
  const { input, element } = checkbox(named("tab", name), true);
  const area = h("textarea", { rows: 6, spellcheck: "false", "aria-label": `${name}.txt` }, text);
  return { name, input, area, part: h("div", {}, element, area) };
}

/** @param {string} run @param {RecordedFile} recorded */
function picturePart(run, { path, login }) {
  const labels = new Map([
    [0, t("include")],
    [1, t("includeLogin")],
  ]);
  const { input, element } = checkbox(labels.get(login ?? -1) || t("includeUnchecked"), login === 0);
  const image = h("img", { alt: path });
  picture(run, path).then(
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
 * Masks a word in any case, and as a URL or a quoted text would spell it. Gives the number of places.
 * @param {HTMLTextAreaElement} area
 * @param {string} word
 */
function maskIn(area, word) {
  const inUrl = [encodeURIComponent(word), encodeURI(word), new URLSearchParams({ "": word }).toString().slice(1)];
  const spellings = [word, JSON.stringify(word).slice(1, -1), ...inUrl].map((it) =>
    it.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"),
  );
  const parts = word ? area.value.split(new RegExp(spellings.join("|"), "i")) : [area.value];
  area.value = parts.join(MASK);
  return parts.length - 1;
}

/** @param {string} run @param {string} path */
async function download(run, path) {
  const href = URL.createObjectURL(await file(run, path));
  h("a", { href, download: path.replace(/.*\//, "") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
