// What the shared parts of a question need from the card page.

import { call } from "./daemon_client.js";
import { sizes } from "./steady_layout.js";

/** @param {string} run @param {string[]} ids @param {boolean} allow @param {string | null} scope */
export const sendAnswer = (run, ids, allow, scope) => call("answer-holds", { run, ids, allow, scope });

/** @param {string} run @param {string} id @returns {Promise<HoldDetail>} */
export const fetchDetail = (run, id) => call("hold-detail", { run, id });

/** @param {Element} box */
export const watchSize = (box) => sizes.observe(box);
