// The page's language, and its way of writing times and sizes.

import { en } from "./en.js";
import { ja } from "./ja.js";

const wanted = [localStorage.getItem("language") || "", ...navigator.languages];

export const language = wanted.map((tag) => tag.slice(0, 2)).find((it) => it === "en" || it === "ja") || "en";

/** @type {Record<string, string>} */
const words = language === "ja" ? ja : en;

/** @param {keyof typeof en} key @param {Record<string, string | number>} [values] */
export const t = (key, values = {}) => words[key].replace(/\{(\w+)\}/g, (_, name) => String(values[name]));

/**
 * The words for one of the daemon's codes. One that the page does not know stands as it is.
 * @param {string} kind
 * @param {string | null | undefined} code
 */
export const named = (kind, code) => words[`${kind}.${code}`] || code || "";

export function switchLanguage() {
  localStorage.setItem("language", language === "ja" ? "en" : "ja");
  location.reload();
}

/** @param {string | number} time */
export const date = (time) => new Date(time).toLocaleString(language, { dateStyle: "medium", timeStyle: "short" });

/** @param {string} time */
export const clock = (time) => new Date(time).toLocaleTimeString(language, { hour12: false });

/** @param {number} ms */
export function span(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

/** @param {number} count */
export function size(count) {
  if (count < 10240) return t("bytes", { count: count.toLocaleString(language) });
  return count < 1 << 20 ? `${Math.round(count / 1024)} KiB` : `${(count / (1 << 20)).toFixed(1)} MiB`;
}
