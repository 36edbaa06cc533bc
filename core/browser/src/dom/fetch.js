// Sends a request with the page's origin and cookies.

/* global hb */

/**
 * Reads a body, and throws if it is longer than `maxBytes`.
 * @param {Response} response
 * @param {number} maxBytes
 */
async function readBody(response, maxBytes) {
  const parts = [];
  const reader = response.body && response.body.getReader();
  for (let size = 0; reader; ) {
    const { done, value } = await reader.read();
    if (done) break;
    parts.push(value);
    if ((size += value.length) > maxBytes) {
      reader.cancel();
      throw new Error(`its body is over ${maxBytes >> 20} MiB`);
    }
  }
  return new Blob(parts);
}

Object.assign(hb, {
  /** @param {Node} _page @param {string} url @param {RequestInit} init @param {number} maxBytes */
  async fetch(_page, url, init, maxBytes) {
    try {
      const response = await fetch(url, init);
      const reader = new FileReader();
      reader.readAsDataURL(await readBody(response, maxBytes));
      await new Promise((resolve) => (reader.onloadend = resolve));
      if (reader.error) throw reader.error;
      return {
        status: response.status,
        contentType: response.headers.get("content-type") || "",
        isRefusal: response.headers.has("hb-reason"),
        base64: String(reader.result).split(",")[1],
      };
    } catch (error) {
      return { failure: /** @type {Error} */ (error).message };
    }
  },
});
