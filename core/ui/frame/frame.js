// Runs noVNC in a sandboxed frame. The frame has no network, so the card page relays its VNC traffic.

import RFB from "./core/rfb.js";

/** Two presses of Escape within this time move the focus out of the frame. Tab cannot, because the desktop needs it. */
const DOUBLE_ESCAPE_MS = 600;

/** @param {FromFrame} message */
const postToPage = (message) => parent.postMessage(message, "*");

/** The object that noVNC uses in place of a WebSocket. */
const channel = {
  binaryType: "arraybuffer",
  protocol: "",
  readyState: "open",
  onopen: null,
  onerror: null,
  /** @type {((event: { data: ArrayBufferLike }) => void) | null} */
  onmessage: null,
  send: (/** @type {Uint8Array} */ bytes) => postToPage({ bytes: bytes.slice() }),
  close: () => {},
};

const rfb = new RFB(document.body, channel);
Object.assign(rfb, { viewOnly: true, scaleViewport: true, focusOnClick: false });

addEventListener("message", ({ source, data }) => {
  if (source !== parent) return;
  const { bytes, isOperated } = /** @type {ToFrame} */ (data);
  if (bytes) channel.onmessage?.({ data: bytes.buffer });
  if (isOperated !== undefined) Object.assign(rfb, { viewOnly: !isOperated, focusOnClick: isOperated });
});

addEventListener("focus", () => rfb.focus());

let lastEscape = -DOUBLE_ESCAPE_MS;

addEventListener(
  "keydown",
  (event) => {
    const stops = event.code === "KeyS" && event.ctrlKey && event.altKey && event.shiftKey;
    const leaves = event.key === "Escape" && event.timeStamp - lastEscape < DOUBLE_ESCAPE_MS;
    if (event.key === "Escape") lastEscape = event.timeStamp;
    if (!stops && !leaves) return;
    event.preventDefault();
    event.stopPropagation();
    postToPage({ signal: stops ? "stop" : "leave" });
  },
  true,
);

// F2 answers a question on the card page, and never reaches the desktop.
for (const type of /** @type {const} */ (["keydown", "keyup"])) {
  const onKey = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "F2") return;
    event.preventDefault();
    event.stopPropagation();
    if (type === "keydown" && !event.repeat) postToPage({ signal: "answer-key" });
  };
  addEventListener(type, onKey, true);
}

postToPage({ signal: "ready" });
