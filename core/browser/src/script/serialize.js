// Serializes a script's result as JSON inside the page, and lists the values that JSON cannot represent exactly.

/**
 * With `args`, `this` is a function to call with them. Without, it is the result or a promise of it.
 * @this {any}
 * @param {Record<string, string> | null} args
 * @param {number} maxLength The longest text that may leave the page.
 */
// eslint-disable-next-line no-unused-vars
async function serializeResult(args, maxLength) {
  const MAX_LISTED = 10;
  const result = await (args ? this.call(undefined, args) : this);

  /** @type {{ at: string, was: string }[]} */
  const inexact = [];
  let inexactCount = 0;
  /** @type {Map<unknown, [unknown, string]>} The parent and the key of each object. */
  const locations = new Map();

  /** @param {unknown} parent @param {string} key @returns {string} A path as jq writes it, without its first dot. */
  function pathOf(parent, key) {
    const location = locations.get(parent);
    if (!location) return "";
    if (Array.isArray(parent)) return `${pathOf(...location)}[${key}]`;
    return pathOf(...location) + (/^[a-z_]\w*$/i.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`);
  }

  /** @param {string} digits @returns {unknown} */
  const raw = (digits) => Reflect.get(JSON, "rawJSON")(digits);

  /** @param {any} value @returns {unknown} A plain form of a value that JSON would write as `{}`. */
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

  /** @param {any} value @returns {string | false} The kind of loss, if JSON cannot represent the value. */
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
    if (typeof value === "object") locations.set(value, [this, key]);
    return value;
  }

  const isString = typeof result === "string";
  const text = isString ? String(replace("", result)) : JSON.stringify(result, replace) ?? "null";
  return text.length > maxLength ? { isTooLarge: true } : { text, isString, inexact, inexactCount };
}
