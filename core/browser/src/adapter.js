// Calls a site adapter, and writes its result as text while that is still in the page.

/**
 * @this {(args: Record<string, string>) => unknown}
 * @param {Record<string, string>} args
 * @param {number} most
 */
// eslint-disable-next-line no-unused-vars
async function callAdapter(args, most) {
  const value = await this.call(undefined, args);
  const isString = typeof value === "string";
  const text = isString ? value : JSON.stringify(value) ?? "null";
  return text.length > most ? { isTooLarge: true } : { text, isString };
}
