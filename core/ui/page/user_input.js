// Forwards the user's mouse and keyboard to the run's page during a takeover, and brings back what they copy.

import { call, sendToFeed } from "./daemon_client.js";
import { h, toast, withErrorToast } from "./dom.js";
import { t } from "./i18n.js";

/** Two presses of Escape within this time leave the live view. Tab cannot, because the page needs it. */
const DOUBLE_ESCAPE_MS = 600;
const LINE_PIXELS = 40;

/** Pasted text is sent in chunks, each far below the feed's limit on a message. */
const MAX_CHUNK_CHARS = 100000;

/** @param {MouseEvent | KeyboardEvent} event */
function modifiersOf(event) {
  if (event.getModifierState("AltGraph")) return 0;
  return (event.altKey ? 1 : 0) | (event.ctrlKey || event.metaKey ? 2 : 0) | (event.shiftKey ? 8 : 0);
}

/**
 * Puts the text that was last copied in the run's browser on the user's own clipboard.
 * @param {string} run
 */
export async function copyOut(run) {
  /** @type {CopiedText} */
  const { base64 } = await call("copied-text", { run });
  const text = new TextDecoder().decode(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)));
  if (text) await navigator.clipboard.writeText(text);
  toast(text ? t("copiedOut", { count: [...text].length }) : t("nothingCopied"));
}

/**
 * An invisible text area that covers the live view. Only a text field receives input method and paste events.
 * @param {string} run
 * @param {HTMLImageElement} image
 * @param {() => void} leave
 */
export function inputOverlay(run, image, leave) {
  const overlay = h("textarea", {
    class: "input-overlay",
    "aria-label": t("operateHere"),
    spellcheck: "false",
    autocomplete: "off",
  });
  const send = (/** @type {Input} */ input) => sendToFeed({ type: "input", run, input });

  /** @param {MouseEvent} event */
  function pointOf(event) {
    const box = image.getBoundingClientRect();
    const scale = Math.min(box.width / image.naturalWidth, box.height / image.naturalHeight);
    const x = (event.clientX - box.left - box.width / 2) / scale + image.naturalWidth / 2;
    return { x, y: (event.clientY - box.top - box.height / 2) / scale + image.naturalHeight / 2 };
  }

  /** @param {Transition} change @returns {(event: MouseEvent) => void} */
  const onMouse = (change) => (event) => {
    const { button, buttons } = event;
    const clicks = Math.min(event.detail, 3);
    send({ kind: "mouse", change, ...pointOf(event), button, buttons, clicks, modifiers: modifiersOf(event) });
  };

  /** @param {string} text */
  function insert(text) {
    const characters = [...text];
    for (let at = 0; at < characters.length; at += MAX_CHUNK_CHARS) {
      send({ kind: "text", text: characters.slice(at, at + MAX_CHUNK_CHARS).join("") });
    }
    overlay.value = "";
  }

  let lastEscape = -DOUBLE_ESCAPE_MS;

  /** @param {Transition} change @returns {(event: KeyboardEvent) => void} */
  const onKey = (change) => (event) => {
    const { key, code, keyCode: number } = event;
    const modifiers = modifiersOf(event);
    const pastes = (modifiers & 2 && key.toLowerCase() === "v") || (event.shiftKey && key === "Insert");
    if (event.isComposing || number === 229 || key === "Dead" || pastes) return;
    event.preventDefault();
    if (key === "Escape" && change === "down") {
      if (event.timeStamp - lastEscape < DOUBLE_ESCAPE_MS) return leave();
      lastEscape = event.timeStamp;
    }
    const typed = key === "Enter" ? "\r" : key;
    const text = change === "down" && [...typed].length === 1 && !(modifiers & 2) ? typed : "";
    send({ kind: "key", change, key, code, number, text, modifiers });
    const copies = modifiers === 2 && ["c", "x", "insert"].includes(key.toLowerCase());
    if (copies && change === "down" && !event.repeat) withErrorToast(() => copyOut(run));
  };

  overlay.addEventListener("pointerdown", (event) => overlay.setPointerCapture(event.pointerId));
  overlay.addEventListener("mousedown", (event) => {
    // An input method opens its window at the caret.
    const { left, top } = overlay.getBoundingClientRect();
    overlay.style.padding = `${event.clientY - top}px 0 0 ${event.clientX - left}px`;
    onMouse("down")(event);
  });
  overlay.addEventListener("mouseup", onMouse("up"));
  overlay.addEventListener("mousemove", onMouse("move"));
  overlay.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PIXELS;
      send({ kind: "wheel", ...pointOf(event), across: event.deltaX * unit, down: event.deltaY * unit });
    },
    { passive: false },
  );
  overlay.addEventListener("keydown", onKey("down"));
  overlay.addEventListener("keyup", onKey("up"));
  overlay.addEventListener("paste", (event) => {
    event.preventDefault();
    insert(event.clipboardData?.getData("text/plain") || "");
  });
  overlay.addEventListener("compositionupdate", ({ data }) => send({ kind: "compose", text: data }));
  overlay.addEventListener("compositionend", ({ data }) => insert(data));
  overlay.addEventListener("input", (event) => {
    if (event instanceof InputEvent && !event.isComposing) insert(overlay.value);
  });
  return overlay;
}
