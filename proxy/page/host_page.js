// What the shared parts of a question need from the approval page.

import { callApi } from "./api.js";
import { disableBriefly } from "./click_guard.js";

/** A browser cannot lay out much more. */
const MAX_BODY_CHARS = 1 << 20;

/** The characters that could hide or reorder what stands beside them. */
const INVISIBLE = /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** @param {string} text */
const visible = (text) => text.replace(INVISIBLE, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);

/** @param {string} _run @param {string[]} ids @param {boolean} allow @param {string | null} scope */
export async function sendAnswer(_run, [id], allow, scope) {
  try {
    await callApi(`/${id}/answer`, { allow, scope });
  } finally {
    dispatchEvent(new Event("answered"));
  }
}

/** @param {string} _run @param {string} id @returns {Promise<HoldDetail>} */
export async function fetchDetail(_run, id) {
  const { url, headers, body, encoding, decoded, omitted_bytes } = await callApi(`/${id}/detail`);
  const escaped = (/** @type {string} */ byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`;
  const sent = encoding === "base64" ? atob(body).replace(/[^\n -~]/g, escaped) : body;
  // A site may read a compressed body either way, so both are shown.
  const text = [decoded, sent].filter(Boolean).join("\n\n");
  return {
    url: visible(url),
    headers: headers.map((/** @type {string[]} */ pair) => pair.map(visible)),
    body: visible(text.slice(0, MAX_BODY_CHARS)),
    cut: Boolean(omitted_bytes) || text.length > MAX_BODY_CHARS,
  };
}

/** When a box changes its size, the buttons below it move. */
const sizes = new ResizeObserver(() => document.querySelectorAll(".question").forEach(disableBriefly));

/** @param {Element} box */
export const watchSize = (box) => sizes.observe(box);
