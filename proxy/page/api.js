// The page's client of the API, and the approver's token.

import { codeLabel, hasMessage, t } from "./i18n.js";

const TOKEN = "approver-token";

export class ApiError extends Error {
  /** @param {number} status is 0 if there was no reply @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => localStorage.getItem(TOKEN) !== null;

/** @param {string | null} token */
export const setToken = (token) => (token ? localStorage.setItem(TOKEN, token) : localStorage.removeItem(TOKEN));

/**
 * Gets `path`, below /api/holds, or posts `body` to it. Without a token, a login proxy may be vouching for the user.
 * @param {string} path @param {object} [body]
 */
export async function callApi(path, body) {
  const headers = new Headers({ "content-type": "application/json" });
  if (hasToken()) headers.set("authorization", `Bearer ${localStorage.getItem(TOKEN)}`);
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const reply = await fetch(`../api/holds${path}`, request).catch(() => null);
  const result = await reply?.json().catch(() => null);
  if (!reply || !result) throw new ApiError(0, t(body ? "answerUnknown" : "unreachable"));
  if (reply.ok) return result;
  const isKnown = hasMessage(`problem.${reply.status}`);
  throw new ApiError(reply.status, isKnown ? codeLabel("problem", `${reply.status}`) : `${result.error} ${result.next}`);
}
