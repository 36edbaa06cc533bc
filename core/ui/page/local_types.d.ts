// Types that only the page and its frame use. The daemon's messages are in types.d.ts.

/** The messages between the page and the frame that runs noVNC. */
type ToFrame = { bytes?: Uint8Array; isOperated?: boolean };
type FromFrame = { bytes?: Uint8Array; signal?: "ready" | "leave" | "stop" | "answer-key" };

/** The fields of the call with this name. */
type CallFields<Name> = Omit<Extract<PageCall, { call: Name }>, "call">;
