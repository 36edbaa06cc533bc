// Picks the page's language, looks up its messages, and formats times and sizes.

import { en } from "./en.js";
import { ja } from "./ja.js";

const preferred = [localStorage.getItem("language") || "", ...navigator.languages];

export const language = preferred.map((tag) => tag.slice(0, 2)).find((tag) => tag === "en" || tag === "ja") || "en";

/** @type {Record<string, string>} */
const messages = language === "ja" ? ja : en;

/** @param {keyof typeof en} key @param {Record<string, string | number>} [values] */
export const t = (key, values = {}) =>
  messages[key].replace(/\{(\w+)\}/g, (placeholder, name) => String(values[name] ?? placeholder));

/** @param {string} key */
export const hasMessage = (key) => key in messages;

/**
 * A message with elements in place of its placeholders.
 * @param {string} message
 * @param {Record<string, Child>} parts
 */
export const withParts = (message, parts) =>
  message.split(/\{(\w+)\}/).map((piece, index) => (index % 2 === 1 ? parts[piece] : piece));

/**
 * The label of a code from the daemon, such as a run's state. An unknown code is shown unchanged.
 * @param {string} kind
 * @param {string | null | undefined} code
 */
export const codeLabel = (kind, code) => messages[`${kind}.${code}`] || code || "";

export function switchLanguage() {
  localStorage.setItem("language", language === "ja" ? "en" : "ja");
  location.reload();
}

/** @param {string | number} time */
export const formatDate = (time) =>
  new Date(time).toLocaleString(language, { dateStyle: "medium", timeStyle: "short" });

/** @param {string} time */
export const formatTime = (time) => new Date(time).toLocaleTimeString(language, { hour12: false });

/** @param {number} ms */
export function formatDuration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

/** @param {number} count */
export function formatSize(count) {
  if (count < 10240) return t("bytes", { count: count.toLocaleString(language) });
  return count < 1 << 20 ? `${Math.round(count / 1024)} KiB` : `${(count / (1 << 20)).toFixed(1)} MiB`;
}
