// Carries the person's mouse and keyboard to a page that they have taken over.

import { h } from "./dom.js";
import { say } from "./link.js";
import { t } from "./words.js";

/** Two presses of Escape within this time leave the page. Tab cannot, since the page needs it. */
const TWICE_MS = 600;
const LINE_PIXELS = 40;

/** Far below what one message to the daemon may hold. */
const MAX_PIECE = 100000;

/** @param {MouseEvent | KeyboardEvent} event */
function modifiersOf(event) {
  if (event.getModifierState("AltGraph")) return 0;
  return (event.altKey ? 1 : 0) | (event.ctrlKey || event.metaKey ? 2 : 0) | (event.shiftKey ? 8 : 0);
}

/**
 * An unseen text field to lay over the picture. Only such a field gets input methods and paste.
 * @param {string} run
 * @param {HTMLImageElement} image
 * @param {() => void} leave
 */
export function handOn(run, image, leave) {
  const pad = h("textarea", {
    class: "hand",
    "aria-label": t("operateHere"),
    spellcheck: "false",
    autocomplete: "off",
  });
  const send = (/** @type {object} */ input) => say({ says: "input", run, input });

  /** @param {MouseEvent} event */
  function pointOf(event) {
    const box = image.getBoundingClientRect();
    const scale = Math.min(box.width / image.naturalWidth, box.height / image.naturalHeight);
    const x = (event.clientX - box.left - box.width / 2) / scale + image.naturalWidth / 2;
    return { x, y: (event.clientY - box.top - box.height / 2) / scale + image.naturalHeight / 2 };
  }

  /** @param {string} change @returns {(event: MouseEvent) => void} */
  const onMouse = (change) => (event) => {
    const { button, buttons } = event;
    const clicks = Math.min(event.detail, 3);
    send({ kind: "mouse", change, ...pointOf(event), button, buttons, clicks, modifiers: modifiersOf(event) });
  };

  /** @param {string} text */
  function insert(text) {
    const characters = [...text];
    for (let at = 0; at < characters.length; at += MAX_PIECE) {
      send({ kind: "text", text: characters.slice(at, at + MAX_PIECE).join("") });
    }
    pad.value = "";
  }

  let lastEscape = -TWICE_MS;

  /** @param {string} change @returns {(event: KeyboardEvent) => void} */
  const onKey = (change) => (event) => {
    const { key, code, keyCode: number } = event;
    const modifiers = modifiersOf(event);
    const pastes = (modifiers & 2 && key.toLowerCase() === "v") || (event.shiftKey && key === "Insert");
    if (event.isComposing || number === 229 || key === "Dead" || pastes) return;
    event.preventDefault();
    if (key === "Escape" && change === "down") {
      if (event.timeStamp - lastEscape < TWICE_MS) return leave();
      lastEscape = event.timeStamp;
    }
    const typed = key === "Enter" ? "\r" : key;
    const text = change === "down" && [...typed].length === 1 && !(modifiers & 2) ? typed : "";
    send({ kind: "key", change, key, code, number, text, modifiers });
  };

  pad.addEventListener("pointerdown", (event) => pad.setPointerCapture(event.pointerId));
  pad.addEventListener("mousedown", (event) => {
    // An input method opens its window at the caret.
    const { left, top } = pad.getBoundingClientRect();
    pad.style.padding = `${event.clientY - top}px 0 0 ${event.clientX - left}px`;
    onMouse("down")(event);
  });
  pad.addEventListener("mouseup", onMouse("up"));
  pad.addEventListener("mousemove", onMouse("move"));
  pad.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PIXELS;
      send({ kind: "wheel", ...pointOf(event), across: event.deltaX * unit, down: event.deltaY * unit });
    },
    { passive: false },
  );
  pad.addEventListener("keydown", onKey("down"));
  pad.addEventListener("keyup", onKey("up"));
  pad.addEventListener("paste", (event) => {
    event.preventDefault();
    insert(event.clipboardData?.getData("text/plain") || "");
  });
  pad.addEventListener("compositionupdate", ({ data }) => send({ kind: "compose", text: data }));
  pad.addEventListener("compositionend", ({ data }) => insert(data));
  pad.addEventListener("input", (event) => {
    if (event instanceof InputEvent && !event.isComposing) insert(pad.value);
  });
  return pad;
}
