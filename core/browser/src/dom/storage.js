// Reads and writes the storage in which a site keeps its login: local storage and IndexedDB.

/* global hb */

const MAX_RECORDS = 20000;

/** A database cannot be opened while another tab upgrades it. */
const OPEN_TIMEOUT_MS = 3000;

/** One slow database must leave time for the others. */
const READ_TIMEOUT_MS = 5000;

/**
 * @typedef {{ name: string, keyPath: string | string[], unique: boolean, multiEntry: boolean }} SavedIndex
 * @typedef {{ name: string, keyPath: string | string[], autoIncrement: boolean, indexes: SavedIndex[], records: [IDBValidKey, unknown][] }} SavedStore
 * @typedef {{ name: string, version: number, stores: SavedStore[] }} SavedDatabase
 */

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** @template T @param {number} milliseconds @param {Promise<T>} work @returns {Promise<T>} */
function within(milliseconds, work) {
  const late = new Promise((_, reject) => setTimeout(reject, milliseconds, new Error("too slow")));
  return Promise.race([work, late]);
}

/** @param {IDBOpenDBRequest} request */
const opened = (request) => within(OPEN_TIMEOUT_MS, resultOf(request));

/**
 * Turns what IndexedDB can hold into what JSON can. A value that JSON lacks, and any object, becomes its type's name
 * and its content. Throws for a key that the site has made unextractable, and once `room` is used up.
 * @param {any} value @param {{ chars: number }} room
 * @returns {Promise<unknown>}
 */
async function encodeStored(value, room) {
  const type = Object.prototype.toString.call(value).slice("[object ".length, -1);
  const size = type === "String" ? value.length : value instanceof Blob ? value.size : type === "ArrayBuffer" ? value.byteLength * 4 : 0;
  if ((room.chars -= size + 8) < 0) throw new Error("too large");
  if (value === null || type === "String" || type === "Boolean" || Number.isFinite(value)) return value;
  if (["Number", "BigInt", "Undefined"].includes(type)) return [type, String(value)];
  if (type === "ArrayBuffer") return [type, [...new Uint8Array(value)]];
  const parts = [];
  for (const part of await partsOf(value, type)) parts.push(await encodeStored(part, room));
  return [type, parts];
}

/** @param {any} value @param {string} type @returns {Promise<Iterable<unknown>>} */
async function partsOf(value, type) {
  if (["Array", "Map", "Set"].includes(type)) return value;
  if (type === "Object") return Object.entries(value).flat();
  if (type === "Date") return [value.getTime()];
  if (ArrayBuffer.isView(value)) return [value.buffer.slice(value.byteOffset, value.byteOffset + value.byteLength)];
  if (type === "Blob" || type === "File") return [await value.arrayBuffer(), value.type, value.name];
  if (type === "CryptoKey") return [await crypto.subtle.exportKey("jwk", value), value.algorithm, value.usages];
  throw new Error(`${type} cannot be saved`);
}

/** @param {any} encoded @returns {Promise<any>} */
async function decodeStored(encoded) {
  if (!Array.isArray(encoded)) return encoded;
  const [type, content] = encoded;
  if (type === "Undefined") return undefined;
  if (type === "Number" || type === "BigInt") return Reflect.get(self, type)(content);
  if (type === "ArrayBuffer") return new Uint8Array(content).buffer;
  /** @type {any[]} */
  const parts = await Promise.all(content.map(decodeStored));
  if (type === "Array") return parts;
  if (type === "Object") return Object.fromEntries(parts.flatMap((key, at) => (at % 2 ? [] : [[key, parts[at + 1]]])));
  if (type === "Blob") return new Blob([parts[0]], { type: parts[1] });
  if (type === "File") return new File([parts[0]], parts[2], { type: parts[1] });
  if (type === "CryptoKey") return crypto.subtle.importKey("jwk", parts[0], parts[1], true, parts[2]);
  return new (Reflect.get(self, type))(type === "Map" || type === "Set" ? parts : parts[0]);
}

/** @param {IDBObjectStore} store @returns {Promise<SavedStore>} */
async function readStore(store) {
  const indexes = Array.from(store.indexNames, (name) => store.index(name));
  const [keys, values] = await Promise.all([resultOf(store.getAllKeys()), resultOf(store.getAll(null, MAX_RECORDS))]);
  if (keys.length > MAX_RECORDS) throw new Error("too large");
  return {
    name: store.name,
    keyPath: store.keyPath,
    autoIncrement: store.autoIncrement,
    indexes: indexes.map(({ name, keyPath, unique, multiEntry }) => ({ name, keyPath, unique, multiEntry })),
    records: keys.map((key, at) => [key, values[at]]),
  };
}

/** @param {string} name @returns {Promise<SavedDatabase>} */
async function readDatabase(name) {
  const database = await opened(indexedDB.open(name));
  try {
    const stores = Array.from(database.objectStoreNames, (store) => database.transaction(store).objectStore(store));
    return { name, version: database.version, stores: await Promise.all(stores.map(readStore)) };
  } finally {
    database.close();
  }
}

/**
 * Adds the saved records to the database of that name, which is created if the site has not done so.
 * @param {SavedDatabase} saved
 */
async function writeDatabase({ name, version, stores }) {
  const existing = (await indexedDB.databases()).find((other) => other.name === name);
  const request = indexedDB.open(name, Math.max(version, existing?.version || 0));
  request.onupgradeneeded = () => {
    for (const store of stores.filter(({ name }) => !request.result.objectStoreNames.contains(name))) {
      const created = request.result.createObjectStore(store.name, store);
      for (const index of store.indexes) created.createIndex(index.name, index.keyPath, index);
    }
  };
  const database = await opened(request);
  for (const { name, records } of stores.filter(({ name }) => database.objectStoreNames.contains(name))) {
    const transaction = database.transaction(name, "readwrite");
    const store = transaction.objectStore(name);
    for (const [key, value] of records) store.put(value, store.keyPath === null ? key : undefined);
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
  }
  database.close();
}

// An error page or a sandboxed one has no storage, and one of another site must get nothing. So each checks the origin.
Object.assign(hb, {
  /** @param {Document} _page @param {string} origin @param {number} room In bytes. @param {number} seconds */
  async exportStorage(_page, origin, room, seconds) {
    if (self.origin !== origin) return { room };
    const databases = [];
    const unsaved = [];
    const deadline = performance.now() + seconds * 1000;
    for (const { name = "" } of await indexedDB.databases()) {
      const encoding = readDatabase(name).then((database) => encodeStored(database, { chars: room }));
      const json = await within(Math.min(READ_TIMEOUT_MS, deadline - performance.now()), encoding).then(JSON.stringify, () => "");
      // The account's file has it as a string.
      const bytes = new Blob([JSON.stringify(json)]).size;
      if (json && bytes <= room) {
        databases.push(json);
        room -= bytes;
      } else {
        unsaved.push(name);
      }
    }
    return { local: Object.entries(localStorage), databases, unsaved, room };
  },

  /** @param {Document} _page @param {string} origin @param {[string, string][] | null} local @param {string[] | null} databases */
  async importStorage(_page, origin, local, databases) {
    if (self.origin !== origin) return {};
    for (const [key, value] of local || []) localStorage.setItem(key, value);
    /** @type {string[]} */
    const failed = [];
    for (const json of databases || []) {
      const database = await decodeStored(JSON.parse(json));
      await writeDatabase(database).catch(() => failed.push(database.name));
    }
    return { failed };
  },
});
