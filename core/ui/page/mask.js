// Blacks out parts of a picture, with the pointer or the keyboard. The pixels themselves are replaced.

import { button, dialog, faint, h } from "./dom.js";
import { t } from "./words.js";

const STEP_PIXELS = 20;
const ARROWS = new Map([
  ["ArrowLeft", [-1, 0]],
  ["ArrowRight", [1, 0]],
  ["ArrowUp", [0, -1]],
  ["ArrowDown", [0, 1]],
]);

/**
 * @param {string} url the picture as it is
 * @param {string} type
 * @param {(masked: string) => void} onMask takes a data URL after each box, so that no way of closing loses one
 */
export async function maskPicture(url, type, onMask) {
  const image = h("img", { src: url });
  await image.decode();
  const sizes = { width: image.naturalWidth, height: image.naturalHeight };
  const [kept, shown] = [
    h("canvas", sizes),
    h("canvas", { ...sizes, tabindex: 0, autofocus: true, "aria-label": t("maskHow") }),
  ];
  const [ink, pen] = [kept, shown].map((canvas) => /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d")));
  let box = { x: STEP_PIXELS, y: STEP_PIXELS, width: 10 * STEP_PIXELS, height: 2 * STEP_PIXELS };

  function draw() {
    pen.drawImage(kept, 0, 0);
    Object.assign(pen, { strokeStyle: "#e9a21b", lineWidth: 3 });
    pen.strokeRect(box.x, box.y, box.width, box.height);
  }

  function blackOut() {
    ink.fillRect(box.x, box.y, box.width, box.height);
    onMask(kept.toDataURL(type, 0.9));
    draw();
  }

  /** @param {PointerEvent} event */
  const pointOf = ({ offsetX, offsetY }) =>
    [offsetX, offsetY].map((it) => Math.round((it * sizes.width) / shown.clientWidth));

  shown.addEventListener("pointerdown", (event) => {
    const [x, y] = pointOf(event);
    box = { x, y, width: 0, height: 0 };
    shown.setPointerCapture(event.pointerId);
  });
  shown.addEventListener("pointermove", (event) => {
    if (!shown.hasPointerCapture(event.pointerId)) return;
    const [x, y] = pointOf(event);
    box = { ...box, width: x - box.x, height: y - box.y };
    draw();
  });
  shown.addEventListener("lostpointercapture", blackOut);
  shown.addEventListener("keydown", (event) => {
    if (event.key === "Enter") return blackOut();
    const [across, down] = (ARROWS.get(event.key) || [0, 0]).map((it) => it * STEP_PIXELS);
    if (across || down) event.preventDefault();
    box = event.shiftKey
      ? { ...box, width: box.width + across, height: box.height + down }
      : { ...box, x: box.x + across, y: box.y + down };
    draw();
  });
  ink.drawImage(image, 0, 0);
  draw();
  const masking = dialog(
    t("maskPicture"),
    faint(t("maskHow")),
    shown,
    button(t("done"), () => masking.close(), "primary"),
  );
  masking.classList.add("wide");
}
