// Builds DOM elements. Every string becomes a text node, so content from a site or a request cannot inject markup.

import { t } from "./i18n.js";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean>} [attributes]
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * Replaces an element's children. If one of its controls had the focus, the control at that position gets it.
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const controls = () => [...element.querySelectorAll("button, input, select")];
  const focusIndex = element.isConnected ? controls().findIndex((control) => control === document.activeElement) : -1;
  element.replaceChildren(...children.flatMap((child) => child || []));
  const successor = focusIndex < 0 ? null : controls()[focusIndex] || controls().pop();
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * A button that ignores clicks while its action runs, and shows a toast if the action fails.
 * @param {string} label
 * @param {() => unknown} action
 * @param {string} [className]
 */
export function button(label, action, className = "") {
  const element = h("button", { type: "button", class: className }, label);
  element.addEventListener("click", async () => {
    if (element.getAttribute("aria-disabled") === "true" || element.hasAttribute("aria-busy")) return;
    element.setAttribute("aria-busy", "true");
    await withErrorToast(action);
    element.removeAttribute("aria-busy");
  });
  return element;
}

/**
 * @param {() => unknown} action
 * @param {...Child} children
 */
export function form(action, ...children) {
  const element = h("form", {}, ...children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    withErrorToast(action);
  });
  return element;
}

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/** @param {string} label @param {boolean} checked */
export function checkbox(label, checked) {
  const input = h("input", { type: "checkbox", checked });
  return { input, element: h("label", { class: "check" }, input, h("span", {}, label)) };
}

/** @param {[string, string][]} options each value and its label @param {string} chosen */
export const select = (options, chosen) =>
  h("select", {}, ...options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

/** @param {string} text */
export const faint = (text) => h("p", { class: "faint" }, text);

/** @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const head = h("tr", {}, ...headings.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map((cells) => h("tr", {}, ...cells.map((cell) => h("td", {}, cell))));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, ...body));
}

/**
 * Opens a dialog. A modal dialog covers the page's "Stop all" button, if there is one, so it has its own.
 * @param {string} title
 * @param {...Child} children
 */
export function dialog(title, ...children) {
  const element = h("dialog", { "aria-label": title });
  const close = button(t("close"), () => element.close());
  const covered = document.getElementById("stop");
  const stop = covered && button(t("stopAll"), () => covered.dispatchEvent(new Event("click")), "stop");
  const content = h("div", { class: "content" }, ...children);
  element.append(h("header", {}, h("h2", {}, title), close, stop), content, h("p", { class: "toast", role: "status" }));
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  return element;
}

/** @param {() => unknown} action */
export async function withErrorToast(action) {
  document.querySelectorAll("dialog > .toast > .error").forEach((earlier) => earlier.remove());
  try {
    await action();
  } catch (error) {
    toast(error instanceof Error ? error.message : String(error), true);
  }
}

/** @param {string} text @param {boolean} [isError] */
export function toast(text, isError = false) {
  const container = [...document.querySelectorAll("dialog[open] > .toast")].pop() || byId("toast");
  const line = h("span", { class: isError ? "error" : "" }, text);
  container.replaceChildren(line);
  setTimeout(() => line.remove(), isError ? 12000 : 4000);
}

/**
 * Returns a function that reports whether its argument differs from that of the previous call.
 * @returns {(value: unknown) => boolean}
 */
export function changeDetector() {
  let last = "";
  return (value) => last !== (last = JSON.stringify([value]));
}
