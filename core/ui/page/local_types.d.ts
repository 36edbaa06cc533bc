// Types that only the page and its frame use. The daemon's messages are in types.d.ts.

/** A child of an element. The values that are not nodes or text are skipped. */
type Child = Node | string | false | null | undefined;

/** What a question shows, the buttons that answer it, and the notes that stay beside those. */
type CardContent = { details: Child[]; answers: Child[]; notes?: Child[] };

/** The messages between the page and the frame that runs noVNC. */
type ToFrame = { bytes?: Uint8Array; isOperated?: boolean };
type FromFrame = { bytes?: Uint8Array; signal?: "ready" | "leave" | "stop" | "answer-key" };

/** The fields of the call with this name. */
type CallFields<Name> = Omit<Extract<PageCall, { call: Name }>, "call">;
