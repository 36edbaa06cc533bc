// Writes what a script gives as JSON while that is still in the page, and lists what JSON cannot hold exactly.

/**
 * With `args`, `this` is a function to call with them. Without, it is the result or a promise of it.
 * @this {any}
 * @param {Record<string, string> | null} args
 * @param {number} most The longest text that may leave the page.
 */
// eslint-disable-next-line no-unused-vars
async function writeResult(args, most) {
  const MAX_LISTED = 10;
  const result = await (args ? this.call(undefined, args) : this);

  /** @type {{ at: string, was: string }[]} */
  const inexact = [];
  let inexactCount = 0;
  /** @type {Map<unknown, [unknown, string]>} The holder and the key of each object. */
  const places = new Map();

  /** @param {unknown} holder @param {string} key @returns {string} A path as jq writes it, without its first dot. */
  function pathOf(holder, key) {
    const place = places.get(holder);
    if (!place) return "";
    if (Array.isArray(holder)) return `${pathOf(...place)}[${key}]`;
    return pathOf(...place) + (/^[a-z_]\w*$/i.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`);
  }

  /** @param {string} digits @returns {unknown} */
  const raw = (digits) => Reflect.get(JSON, "rawJSON")(digits);

  /** @param {any} value @returns {unknown} What JSON would otherwise refuse, or write as `{}`. */
  function converted(value) {
    if (value instanceof Set || value instanceof Object.getPrototypeOf(Uint8Array)) return [...value];
    if (value instanceof Error) {
      const hasFields = Object.keys(value).length > 0;
      return hasFields ? Object.assign({ name: value.name, message: value.message }, value) : String(value);
    }
    if (value instanceof RegExp) return String(value);
    if (!(value instanceof Map)) return value;
    return [...value.keys()].every((key) => typeof key === "string") ? Object.fromEntries(value) : [...value];
  }

  /** @param {any} value @returns {string | false} What it was, if its JSON does not say so. */
  function lossOf(value) {
    switch (typeof value) {
      case "number":
        return Number.isFinite(value) ? Math.abs(value) > Number.MAX_SAFE_INTEGER && "unsafe-integer" : String(value);
      case "string":
        return /\p{Surrogate}/u.test(value) && "half-character";
      case "function":
      case "symbol":
        return typeof value;
      case "object": {
        const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
        const isPlain = ["Null", "Object", "Array", "String", "Number", "Boolean"].includes(kind);
        return !isPlain && Object.keys(value).length === 0 && kind;
      }
      default:
        return false;
    }
  }

  /** @this {any} @param {string} key @param {unknown} given @returns {unknown} */
  function replace(key, given) {
    const value = converted(given);
    const was = value === null && this[key] instanceof Date ? "Invalid Date" : lossOf(value);
    if (was && ++inexactCount <= MAX_LISTED) inexact.push({ at: pathOf(this, key), was });
    if (typeof value === "bigint") return raw(String(value));
    if (Object.is(value, -0)) return raw("-0");
    if (typeof value === "object") places.set(value, [this, key]);
    return value;
  }

  const isString = typeof result === "string";
  const text = isString ? String(replace("", result)) : JSON.stringify(result, replace) ?? "null";
  return text.length > most ? { isTooLarge: true } : { text, isString, inexact, inexactCount };
}
