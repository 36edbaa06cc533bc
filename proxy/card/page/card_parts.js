// The parts that several kinds of question are made of.

import { h, toast } from "./dom.js";
import { sendAnswer, watchSize } from "./host_page.js";
import { formatSize, t } from "./i18n.js";

/** A path up to this long stands on the line of its site. */
const MAX_INLINE_PATH_CHARS = 30;

/** @param {HoldView} hold */
export const siteOf = ({ url }) => url.split("/")[2] || url;

/** @param {string} run @param {string[]} ids @param {boolean} allow @param {string | null} [scope] */
export function answerHolds(run, ids, allow, scope = null) {
  return async () => {
    await sendAnswer(run, ids, allow, scope);
    toast(t(allow ? "allowed" : "denied"));
  };
}

/**
 * A box that gives up height so that the buttons below it stay in sight. It says so when it hides anything.
 * @param {string} className
 * @param {...Child} children
 */
export function scrollBox(className, ...children) {
  const viewport = h("div", { class: "viewport" }, ...children);
  const box = h("div", { class: `scroll-box ${className}` }, viewport, h("p", { class: "more" }, t("scrollForMore")));
  const update = () => {
    const overflows = viewport.scrollHeight > box.clientHeight + 1;
    box.classList.toggle("overflows", overflows);
    box.classList.toggle("at-end", viewport.scrollTop + viewport.clientHeight >= viewport.scrollHeight - 1);
    viewport.tabIndex = overflows ? 0 : -1;
    // The least height to which it may shrink depends on this.
    box.style.setProperty("--content-height", `${viewport.scrollHeight}px`);
  };
  const observer = new ResizeObserver(update);
  [box, viewport, ...viewport.children].forEach((element) => observer.observe(element));
  viewport.addEventListener("scroll", update);
  watchSize(box);
  return box;
}

/** @param {string} text */
export const verbatim = (text) => h("pre", { dir: "ltr" }, text);

/** @param {string} text */
export const quote = (text) => scrollBox("shrinks", verbatim(text));

/** @param {string} text */
export const warning = (text) => h("p", { class: "warning" }, text);

/**
 * A long path comes last, on a line of its own, so that it cannot push the site or the size out of view.
 * @param {HoldView} hold
 * @param {boolean} [withSize]
 */
export function destination({ method, url, size, content_type }, withSize = false) {
  const [scheme, , site = "", ...segments] = url.split("/");
  const path = `/${segments.join("/")}`;
  const pathText = site && h("p", { class: "path", dir: "ltr" }, path);
  const isShort = path.length <= MAX_INLINE_PATH_CHARS;
  const facts = [
    withSize && formatSize(size),
    // Its parameters, such as a MIME boundary, are in the whole request.
    withSize && content_type?.split(";")[0],
    ["http:", "ws:"].includes(scheme) && t("unencrypted"),
  ];
  return h(
    "div",
    { class: "destination" },
    method && h("b", { class: "method" }, method),
    h("strong", {}, site || scheme),
    isShort && pathText,
    h("span", { class: "faint" }, facts.filter(Boolean).join(" · ")),
    !isShort && pathText && scrollBox("long-path", pathText),
  );
}

/** @param {string} changes each line begins with a sign or a space */
export function diffBlock(changes) {
  const tags = /** @type {Record<string, "ins" | "del" | undefined>} */ ({ "+": "ins", "-": "del" });
  const block = h("pre", { dir: "ltr", class: "code" });
  for (const line of changes.split("\n")) block.append(h(tags[line[0]] || "span", {}, `${line}\n`));
  return block;
}
