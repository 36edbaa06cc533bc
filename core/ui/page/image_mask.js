// Blacks out parts of a picture, with the pointer or the keyboard. The pixels themselves are replaced.

import { button, dialog, faint, h } from "./dom.js";
import { t } from "./i18n.js";

const STEP_PIXELS = 20;
const ARROWS = new Map([
  ["ArrowLeft", [-1, 0]],
  ["ArrowRight", [1, 0]],
  ["ArrowUp", [0, -1]],
  ["ArrowDown", [0, 1]],
]);

/**
 * @param {string} url the picture to mask
 * @param {string} type
 * @param {(masked: string) => void} onMask receives a data URL after each box, so that closing the dialog loses no edit
 */
export async function maskPicture(url, type, onMask) {
  const image = h("img", { src: url });
  await image.decode();
  const sizes = { width: image.naturalWidth, height: image.naturalHeight };
  // The preview is the result with the selection box drawn on top.
  const result = h("canvas", sizes);
  const preview = h("canvas", { ...sizes, tabindex: 0, autofocus: true, "aria-label": t("maskHelp") });
  const resultContext = /** @type {CanvasRenderingContext2D} */ (result.getContext("2d"));
  const previewContext = /** @type {CanvasRenderingContext2D} */ (preview.getContext("2d"));
  let box = { x: STEP_PIXELS, y: STEP_PIXELS, width: 10 * STEP_PIXELS, height: 2 * STEP_PIXELS };

  function draw() {
    previewContext.drawImage(result, 0, 0);
    Object.assign(previewContext, { strokeStyle: "#e9a21b", lineWidth: 3 });
    previewContext.strokeRect(box.x, box.y, box.width, box.height);
  }

  function blackOut() {
    resultContext.fillRect(box.x, box.y, box.width, box.height);
    onMask(result.toDataURL(type, 0.9));
    draw();
  }

  /** @param {PointerEvent} event */
  const pointOf = ({ offsetX, offsetY }) =>
    [offsetX, offsetY].map((offset) => Math.round((offset * sizes.width) / preview.clientWidth));

  preview.addEventListener("pointerdown", (event) => {
    const [x, y] = pointOf(event);
    box = { x, y, width: 0, height: 0 };
    preview.setPointerCapture(event.pointerId);
  });
  preview.addEventListener("pointermove", (event) => {
    if (!preview.hasPointerCapture(event.pointerId)) return;
    const [x, y] = pointOf(event);
    box = { ...box, width: x - box.x, height: y - box.y };
    draw();
  });
  preview.addEventListener("lostpointercapture", blackOut);
  preview.addEventListener("keydown", (event) => {
    if (event.key === "Enter") return blackOut();
    const [dx, dy] = (ARROWS.get(event.key) || [0, 0]).map((direction) => direction * STEP_PIXELS);
    if (dx || dy) event.preventDefault();
    box = event.shiftKey
      ? { ...box, width: box.width + dx, height: box.height + dy }
      : { ...box, x: box.x + dx, y: box.y + dy };
    draw();
  });
  resultContext.drawImage(image, 0, 0);
  draw();
  const modal = dialog(
    t("maskPicture"),
    faint(t("maskHelp")),
    preview,
    button(t("done"), () => modal.close(), "primary"),
  );
  modal.classList.add("wide");
}
