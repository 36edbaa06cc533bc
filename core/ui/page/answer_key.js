// The key that allows the user's own write during a takeover, when all other keys go to the run's page.

import { byId, h, withErrorToast } from "./dom.js";
import { isWhollyInSight } from "./steady_layout.js";

/** No password has it, and browsers and input methods leave it alone. frame.js knows it too. */
const KEY = "F2";

/** @type {WeakMap<Element, () => unknown>} */
const actions = new WeakMap();

/** Holds the focus from the key's press in a desktop's frame until its release. */
const catcher = byId("key-catcher");

/** @type {{ button: Element, frame: HTMLElement } | null} */
let pressInFrame = null;

/** @param {HTMLElement} button @param {() => unknown} action */
export function offerAnswerKey(button, action) {
  actions.set(button, action);
  button.setAttribute("aria-keyshortcuts", KEY);
  button.append(h("kbd", { "aria-hidden": "true" }, KEY));
}

/** The button that the key stands for now, if it takes answers and its whole question is in sight. */
function readyButton() {
  if (document.querySelector("dialog[open]")) return null;
  const scope = document.activeElement?.closest(".run") || document;
  const inSight = [...scope.querySelectorAll(`.question [aria-keyshortcuts=${KEY}]`)].filter((button) =>
    isWhollyInSight(button.closest(".question") || button),
  );
  return inSight.length === 1 && inSight[0].getAttribute("aria-disabled") === "false" ? inSight[0] : null;
}

/** @param {Element | null} button */
function press(button) {
  const action = button?.isConnected && isWhollyInSight(button) && actions.get(button);
  if (action) withErrorToast(action);
}

/**
 * A desktop's frame says that the key went down. The frame runs code from the sandbox's image, so its word allows
 * nothing. The page takes the focus instead, and answers when it sees the key's release for itself.
 * @param {HTMLElement} frame
 */
export function onKeyInFrame(frame) {
  const button = document.activeElement === frame && readyButton();
  if (!button) return;
  pressInFrame = { button, frame };
  catcher.focus({ preventScroll: true });
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isKey = event.key === KEY;
  const hasModifier = event.ctrlKey || event.altKey || event.metaKey || event.shiftKey;
  if (isKey || event.target === catcher) {
    event.preventDefault();
    event.stopPropagation();
  }
  if (event.repeat) return;
  if (event.target !== catcher) {
    if (isKey && event.type === "keydown" && !hasModifier) press(readyButton());
  } else if (pressInFrame && (event.type === "keyup" || !isKey)) {
    const { button, frame } = pressInFrame;
    pressInFrame = null;
    if (isKey && !hasModifier) press(button);
    frame.focus({ preventScroll: true });
  }
}

// In the capture phase, before the live view can forward the key.
addEventListener("keydown", onKey, true);
addEventListener("keyup", onKey, true);
