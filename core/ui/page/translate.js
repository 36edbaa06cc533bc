// Puts the daemon's errors, summaries and dates into the page's language. The records and the agent have them in English.

import { language } from "./i18n.js";
import { jaSentences } from "./ja_sentences.js";

/** A longer text is mostly a model's or a test's, and matching it would be slow. */
const MAX_CHARS = 4000;

/** A schedule's date, such as "Sat 2027-01-02 07:00:00", which is already in that schedule's time zone. */
const DATE = /\b[A-Z][a-z]{2} (\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)/g;

/** @param {string} english */
function patternOf(english) {
  const literals = english.split(/\{[^}]*\}/).map((text) => text.replace(/[.*+?^$()|[\]\\]/g, "\\$&"));
  const source = literals.join("(.{0,400}?)").replace(/^\(\.\{0,400\}\?\)/, "([^\\s。]{1,400})");
  // Words that a message quotes, as after "TypeError: ", do not begin a sentence.
  const start = /^[A-Z].*\.$/.test(english) ? "(?<=^|\\. |。)" : "";
  // A full stop inside a value, as in a host's name, does not end the sentence.
  return new RegExp(english.endsWith(".") ? `${start}${source}(?: |$)` : source, "gm");
}

/** The most specific sentences come first. */
const patterns = (language === "ja" ? jaSentences : [])
  .map(([english, japanese]) => ({ pattern: patternOf(english), japanese, words: english.replace(/\{[^}]*\}/g, "") }))
  .sort((a, b) => b.words.length - a.words.length);

/**
 * What has no translation, such as a message of the system, stays as it is.
 * @param {string | null | undefined} text
 */
export function translate(text) {
  if (!text || language === "en" || text.length > MAX_CHARS) return text || "";
  const style = /** @type {const} */ ({ dateStyle: "full", timeStyle: "medium", timeZone: "UTC" });
  let result = text.replace(DATE, (_, day, time) => new Date(`${day}T${time}Z`).toLocaleString(language, style));
  for (const { pattern, japanese } of patterns) {
    result = result.replace(pattern, (...found) => japanese.replace(/\{(\d)\}/g, (_, index) => found[index]));
  }
  return result;
}
