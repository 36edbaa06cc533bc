// A picture of a run's record, which is fetched when it comes into sight and can be enlarged.

import { button, dialog, h } from "./dom.js";
import { picture } from "./link.js";

/** @param {string} run @param {string} path @param {string} label */
export function thumbnail(run, path, label) {
  const image = h("img", { alt: label });
  const enlarge = async () =>
    dialog(label, h("img", { alt: label, src: await picture(run, path) })).classList.add("wide");
  const element = button("", enlarge, "thumbnail");
  element.append(image);
  const sight = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    sight.disconnect();
    // Without its file, the picture shows its label.
    picture(run, path).then(
      (url) => (image.src = url),
      () => undefined,
    );
  });
  sight.observe(element);
  return element;
}
