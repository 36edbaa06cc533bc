// Runs noVNC in a frame of the card page, which is its only way to the desktop.

import RFB from "./core/rfb.js";

/** Two presses of Escape within this time leave the frame. Tab cannot, since the desktop needs it. */
const TWICE_MS = 600;

/** @param {FromFrame} message */
const tell = (message) => parent.postMessage(message, "*");

/** What noVNC takes in place of a WebSocket. */
const channel = {
  binaryType: "arraybuffer",
  protocol: "",
  readyState: "open",
  onopen: null,
  onerror: null,
  /** @type {((event: { data: ArrayBufferLike }) => void) | null} */
  onmessage: null,
  send: (/** @type {Uint8Array} */ bytes) => tell({ bytes: bytes.slice() }),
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

let lastEscape = -TWICE_MS;

addEventListener(
  "keydown",
  (event) => {
    const stops = event.code === "KeyS" && event.ctrlKey && event.altKey && event.shiftKey;
    const leaves = event.key === "Escape" && event.timeStamp - lastEscape < TWICE_MS;
    if (event.key === "Escape") lastEscape = event.timeStamp;
    if (!stops && !leaves) return;
    event.preventDefault();
    event.stopPropagation();
    tell({ wish: stops ? "stop" : "leave" });
  },
  true,
);

tell({ wish: "begin" });
