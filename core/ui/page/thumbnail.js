// A thumbnail of a picture in a run's record. It loads when it scrolls into view, and a click enlarges it.

import { pictureUrl } from "./daemon_client.js";
import { button, dialog, h } from "./dom.js";

/** @param {string} run @param {string} path @param {string} label */
export function thumbnail(run, path, label) {
  const image = h("img", { alt: label });
  const enlarge = async () =>
    dialog(label, h("img", { alt: label, src: await pictureUrl(run, path) })).classList.add("wide");
  const element = button("", enlarge, "thumbnail");
  element.append(image);
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    // If the file is missing, the image shows its alt text.
    pictureUrl(run, path).then(
      (url) => (image.src = url),
      () => undefined,
    );
  });
  observer.observe(element);
  return element;
}
