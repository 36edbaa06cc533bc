// The page's client of the daemon: this browser's key, calls, file downloads, and the WebSocket feed.

import { t } from "./i18n.js";
import { translate } from "./translate.js";

/** The WebSocket close code that means that the key was rejected. */
const CLOSE_UNAUTHORIZED = 4001;
const RETRY_MS = 1000;
const MAX_PICTURES = 500;

/** @type {WebSocket | undefined} */
let socket;

/** @type {Map<string, Promise<string>>} */
const pictures = new Map();

const key = () => localStorage.getItem("key") || "";

/** Exchanges the token in the URL for a key. Returns true if there was a token and the daemon rejected it. */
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
 * @template {PageCall["call"]} Name
 * @template [Reply=unknown]
 * @param {Name} name
 * @param {CallFields<Name>} [fields]
 * @returns {Promise<Reply>}
 */
export async function call(name, fields) {
  const body = JSON.stringify({ call: name, ...fields });
  const reply = await (await request("/call", { method: "POST", body })).json();
  if (reply.status !== "ok") throw new Error(translate(`${reply.error} ${reply.next}`));
  return reply;
}

/** @param {string} run @param {string} path */
export async function fetchFile(run, path) {
  return (await request(`/files/${[run, ...path.split("/")].map(encodeURIComponent).join("/")}`)).blob();
}

/**
 * An object URL for a picture in a run's record. The most recently used ones are cached.
 * @param {string} run
 * @param {string} path
 */
export function pictureUrl(run, path) {
  const name = `${run}/${path}`;
  const type = path.endsWith(".png") ? "image/png" : "image/jpeg";
  const url =
    pictures.get(name) || fetchFile(run, path).then((blob) => URL.createObjectURL(new Blob([blob], { type })));
  pictures.delete(name);
  pictures.set(name, url);
  url.catch(() => pictures.delete(name));
  const [[oldest, oldUrl]] = pictures;
  if (pictures.size > MAX_PICTURES && pictures.delete(oldest)) oldUrl.then(URL.revokeObjectURL);
  return url;
}

/**
 * Opens the feed, and reconnects when the daemon restarts.
 * @param {(event: FeedEvent) => void} onEvent
 * @param {(state: "open" | "disconnected" | "locked") => void} onState
 */
export function connectFeed(onEvent, onState) {
  const feed = (socket = new WebSocket(`ws://${location.host}/feed`));
  let hasReceived = false;
  feed.onopen = () => feed.send(key());
  feed.onmessage = ({ data }) => {
    if (!hasReceived) onState("open");
    hasReceived = true;
    onEvent(JSON.parse(data));
  };
  feed.onclose = ({ code }) => {
    onState(code === CLOSE_UNAUTHORIZED ? "locked" : "disconnected");
    if (code !== CLOSE_UNAUTHORIZED) setTimeout(() => connectFeed(onEvent, onState), RETRY_MS);
  };
}

/**
 * Drops the message while the feed is closed. A queued keystroke could reach a page that the user no longer sees.
 * @param {FeedCommand} message
 */
export function sendToFeed(message) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}
