// Runs among the page's own scripts, before any of them. It follows each chain of timers and requests back to the task
// that began it, and tells hb its age and its delay whenever the page sends something. hb can then tell a write that
// follows from a click from a heartbeat that came at the same moment.
//
// A page can tamper with all of this. That can change whether the user is asked, and never lets a write pass.

/**
 * @typedef {object} Chain
 * @property {number} began
 * @property {number} delay The sum of its timers' delays, in milliseconds.
 * @property {number} [interval] The id of a timer that has been repeating for long, until the page clears it.
 */

(() => {
  // A page may assign the global of this name.
  const self = window;
  /** The result of an action waits for its timers up to this delay. */
  const AWAITED_DELAY = 1500;
  /** A repeating timer is the page's own after this long. Until then it may be polling for the end of a check. */
  const MAX_INTERVAL_TIME = 500;
  /** What a request, and a timer of no delay, add to a chain, so that a loop of them reaches hb's limit. */
  const REQUEST_DELAY = 50;
  const MIN_DELAY = 10;
  /** How long after an input a framework may still be reacting to it, in tasks that cannot be followed. */
  const REACTION_TIME = 250;
  /** What a listener for one of these sends is the page's own, even if an action led to the event. */
  const PAGE_EVENTS = ["beforeunload", "pagehide", "scroll", "unload", "visibilitychange"];

  const now = performance.now.bind(performance);
  const scheduler = Reflect.get(self, "scheduler");
  const postTask = scheduler.postTask.bind(scheduler);

  /** @type {Chain | undefined} The chain of the task that is running. */
  let running;
  // A frame with no <script> runs this only when an input reaches one of its inline handlers.
  const input = { first: now(), last: now() };
  /** The ids of the timers that the latest input has set, and that its result waits for. */
  const awaited = new Set();

  /** @param {number} delay @returns {Chain} The running chain, made longer by `delay`. */
  function extended(delay) {
    if (self.event && PAGE_EVENTS.includes(self.event.type)) return { began: -Infinity, delay: Infinity };
    return running ? { ...running, delay: running.delay + delay } : { began: now(), delay };
  }

  /** @param {Chain | undefined} chain The chain of the rest of this task, with its microtasks. */
  function resume(chain) {
    if (chain && !running) postTask(() => void (running = undefined), { priority: "user-blocking" });
    running = chain;
  }

  /** @param {boolean} isFirst Whether it begins an action, as the press of a button does and its release does not. */
  function noteInput(isFirst) {
    input.last = now();
    if (isFirst) {
      input.first = input.last;
      awaited.clear();
    }
    resume({ began: input.last, delay: 0 });
  }

  /** Must be called just before something is sent. hb applies it to the next request or message. */
  function report() {
    const { began, delay, interval } = extended(0);
    Reflect.get(self, "hbChain")?.(`${now() - began} ${interval ? Infinity : delay}`);
  }

  /** @param {Chain} chain */
  const isAwaited = ({ began, delay, interval }) =>
    began >= input.first && began <= input.last + REACTION_TIME && delay <= AWAITED_DELAY && !interval;

  /**
   * Replaces a built-in function. `call` calls the original, with the same arguments unless it is given others.
   * @param {object} owner
   * @param {string} name
   * @param {(call: (args?: any[]) => any, args: any[], receiver: any) => unknown} replacement
   */
  function wrap(owner, name, replacement) {
    /** @type {ProxyHandler<Function>} */
    const handler = {
      apply: (original, receiver, args) =>
        replacement((given = args) => Reflect.apply(original, receiver, given), args, receiver),
    };
    Reflect.set(owner, name, new Proxy(Reflect.get(owner, name), handler));
  }

  for (const name of ["setTimeout", "setInterval"]) {
    wrap(self, name, (call, [callback, delay, ...rest]) => {
      if (typeof callback !== "function") return call();
      const period = Math.max(Number(delay) || 0, MIN_DELAY);
      const repeats = name === "setInterval";
      const start = extended(0);
      let time = 0;
      /** @returns {Chain} */
      const next = () => {
        time += period;
        const interval = start.interval || (repeats && time > MAX_INTERVAL_TIME ? id : undefined);
        return { began: start.began, delay: start.delay + time, interval };
      };
      const fire = (/** @type {unknown[]} */ ...args) => {
        resume(chain);
        chain = next();
        if (!repeats || !isAwaited(chain)) awaited.delete(id);
        Reflect.apply(callback, self, args);
      };
      /** @type {number} */
      const id = call([fire, delay, ...rest]);
      let chain = next();
      if (isAwaited(chain)) awaited.add(id);
      return id;
    });
  }
  for (const name of ["clearTimeout", "clearInterval"]) {
    wrap(self, name, (call, [id]) => {
      awaited.delete(id);
      // A timer that clears itself was a countdown, and not a heartbeat.
      if (running && running.interval === id) running = { ...running, interval: undefined };
      return call();
    });
  }

  /** @param {Promise<unknown>} promise @param {number} delay */
  function follow(promise, delay) {
    const chain = extended(delay);
    return promise.finally(() => resume(chain));
  }

  wrap(self, "fetch", (call) => (report(), follow(call(), REQUEST_DELAY)));
  for (const name of ["arrayBuffer", "blob", "json", "text"]) {
    wrap(Response.prototype, name, (call) => follow(call(), 0));
  }

  /** @type {WeakMap<object, Chain>} */
  const requestChains = new WeakMap();
  const resumeRequest = (/** @type {Event} */ event) => resume(requestChains.get(Object(event.target)));
  wrap(XMLHttpRequest.prototype, "open", (call, _args, request) => {
    requestChains.delete(request);
    request.removeEventListener("readystatechange", resumeRequest, true);
    return call();
  });
  wrap(XMLHttpRequest.prototype, "send", (call, _args, request) => {
    requestChains.set(request, extended(REQUEST_DELAY));
    request.addEventListener("readystatechange", resumeRequest, true);
    report();
    return call();
  });
  wrap(Navigator.prototype, "sendBeacon", (call) => (report(), call()));
  wrap(WebSocket.prototype, "send", (call) => (report(), call()));

  // The answer to a dialog is an input, whatever opened the dialog.
  for (const name of ["alert", "confirm", "prompt"]) {
    wrap(self, name, (call) => {
      const answer = call();
      noteInput(true);
      return answer;
    });
  }
  const listening = { capture: true, passive: true };
  for (const type of ["pointerdown", "keydown", "drop"]) {
    addEventListener(type, (event) => event.isTrusted && noteInput(true), listening);
  }
  for (const type of ["pointerup", "keyup", "beforeinput"]) {
    addEventListener(type, (event) => event.isTrusted && noteInput(false), listening);
  }
  // hb sends these two from its isolated world: before an input that it fakes, and to ask whether to go on waiting.
  addEventListener("hb-input", () => noteInput(true));
  addEventListener("hb-timers", (event) => awaited.size > 0 && event.preventDefault());
})();
//# sourceURL=hb:chains
