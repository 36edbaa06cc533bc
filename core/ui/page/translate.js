// Puts the daemon's errors, summaries and dates into the page's language. The records and the agent have them in English.

import { language } from "./i18n.js";
import { jaPhrases } from "./ja_phrases.js";
import { jaRefusals } from "./ja_refusals.js";
import { jaSentences } from "./ja_sentences.js";

/** A longer text is mostly a model's or a test's, and matching it would be slow. */
const MAX_CHARS = 4000;

/** A schedule's date, such as "Sat 2027-01-02 07:00:00", which is already in that schedule's time zone. */
const DATE = /\b[A-Z][a-z]{2} (\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)/g;

/** @typedef {{ pattern: RegExp, japanese: string, literals: string[] }} Entry */

/** What follows these words is a page's, a test's or a model's own text. */
const QUOTE = /(?<=(?:script threw|adapter threw[^:]{0,30}| says):)/;

/** Words after any other colon, as after "TypeError: ", are quoted, and do not begin a sentence. */
const SENTENCE_START = "(?<=^|\\. |。|What it found: |見つかったもの: )";

/**
 * Matches a sentence anywhere in a text.
 * @param {string} source @param {string} english
 */
function asSentence(source, english) {
  // A full stop inside a value, as in a host's name, does not end the sentence.
  const end = english.endsWith(".") ? "(?: |$)" : "";
  const start = /^(\{|[A-Z].*\.$)/.test(english) ? SENTENCE_START : "";
  return new RegExp(start + source.replace(/^\(\.\{0,400\}\?\)/, "((?:(?![.:] )[^。\\n]){1,400}?)") + end, "gm");
}

/**
 * Matches the whole of a value.
 * @param {string} source
 */
const asPhrase = (source) => new RegExp(`^${source}$`);

/**
 * The most specific entries come first.
 * @param {[string, string][]} pairs @param {(source: string, english: string) => RegExp} toPattern
 * @returns {Entry[]}
 */
function compile(pairs, toPattern) {
  const entries = (language === "ja" ? pairs : []).map(([english, japanese]) => {
    const literals = english.split(/\{[\w:.?]*\}/);
    const source = literals.map((text) => text.replace(/[.*+?^$(){}|[\]\\]/g, "\\$&")).join("(.{0,400}?)");
    return { pattern: toPattern(source, english), japanese, literals };
  });
  return entries.sort((a, b) => b.literals.join("").length - a.literals.join("").length);
}

const sentences = compile([...jaSentences, ...jaRefusals], asSentence);
const phrases = compile(jaPhrases, asPhrase);

/**
 * Each value is shorter than the text around it, so this ends.
 * @param {string} text @param {Entry[]} entries @returns {string}
 */
function replaceAll(text, entries) {
  let result = text;
  for (const { pattern, japanese, literals } of entries) {
    if (!literals.every((literal) => result.includes(literal))) continue;
    result = result.replace(pattern, (...found) => japanese.replace(/\{(\d)\}/g, (_, index) => replaceAll(found[index], phrases)));
  }
  return result;
}

/**
 * What has no translation, such as a message of the system, stays as it is.
 * @param {string | null | undefined} text
 */
export function translate(text) {
  if (!text || language === "en" || text.length > MAX_CHARS) return text || "";
  const style = /** @type {const} */ ({ dateStyle: "full", timeStyle: "medium", timeZone: "UTC" });
  const [own, ...quoted] = text.split(QUOTE);
  const dated = own.replace(DATE, (_, day, time) => new Date(`${day}T${time}Z`).toLocaleString(language, style));
  return replaceAll(replaceAll(dated, phrases), sentences) + quoted.join("");
}
