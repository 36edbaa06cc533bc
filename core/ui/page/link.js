// The way to the daemon: this browser's key, calls, files and the feed.

import { t } from "./words.js";

/** The code with which the daemon closes a feed whose key is wrong. */
const LOCKED = 4001;
const RETRY_MS = 1000;
const MAX_PICTURES = 500;

/** @type {WebSocket | undefined} */
let socket;

/** @type {Map<string, Promise<string>>} */
const pictures = new Map();

const key = () => localStorage.getItem("key") || "";

/** Trades the link's token for a key. Says whether there was a token that did not work. */
export async function redeemToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  history.replaceState(null, "", "/");
  const reply = await fetch("/key", { method: "POST", body: token });
  if (reply.ok) localStorage.setItem("key", await reply.text());
  return !reply.ok;
}

/** @param {string} path @param {RequestInit} [init] */
async function request(path, init) {
  const reply = await fetch(path, { ...init, headers: { authorization: `Bearer ${key()}` } }).catch(() => {
    throw new Error(t("unreachable"));
  });
  if (!reply.ok) throw new Error(`${reply.status} ${await reply.text()}`);
  return reply;
}

/**
 * @template [Reply=unknown]
 * @param {string} name
 * @param {Record<string, unknown>} [fields]
 * @returns {Promise<Reply>}
 */
export async function call(name, fields) {
  const body = JSON.stringify({ call: name, ...fields });
  const reply = await (await request("/call", { method: "POST", body })).json();
  if (reply.status !== "ok") throw new Error(`${reply.error} ${reply.next}`);
  return reply;
}

/** @param {string} run @param {string} path */
export async function file(run, path) {
  return (await request(`/files/${[run, ...path.split("/")].map(encodeURIComponent).join("/")}`)).blob();
}

/**
 * A URL for a picture of a run's record.
 * @param {string} run
 * @param {string} path
 */
export function picture(run, path) {
  const name = `${run}/${path}`;
  const type = path.endsWith(".png") ? "image/png" : "image/jpeg";
  const url = pictures.get(name) || file(run, path).then((blob) => URL.createObjectURL(new Blob([blob], { type })));
  pictures.delete(name);
  pictures.set(name, url);
  url.catch(() => pictures.delete(name));
  const [[oldest, oldUrl]] = pictures;
  if (pictures.size > MAX_PICTURES && pictures.delete(oldest)) oldUrl.then(URL.revokeObjectURL);
  return url;
}

/**
 * Keeps the feed open, across restarts of the daemon.
 * @param {(news: News) => void} onNews
 * @param {(state: "open" | "lost" | "locked") => void} onState
 */
export function follow(onNews, onState) {
  const own = (socket = new WebSocket(`ws://${location.host}/feed`));
  let hasHeard = false;
  own.onopen = () => own.send(key());
  own.onmessage = ({ data }) => {
    if (!hasHeard) onState("open");
    hasHeard = true;
    onNews(JSON.parse(data));
  };
  own.onclose = ({ code }) => {
    onState(code === LOCKED ? "locked" : "lost");
    if (code !== LOCKED) setTimeout(() => follow(onNews, onState), RETRY_MS);
  };
}

/**
 * Nothing is kept for later: a key must not reach a page that the person no longer sees.
 * @param {object} message
 */
export function say(message) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}
