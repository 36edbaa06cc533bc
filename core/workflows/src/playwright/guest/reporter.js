// A reporter of Playwright Test. It reports each attempt to hb as a line of JSON, and sends a file's bytes after its line.

const fs = require("node:fs");
const path = require("node:path");

const TO_HB = 3;
const MAX_TEXT = 4000;
const OUTCOMES = { expected: "passed", unexpected: "failed", flaky: "flaky", skipped: "skipped" };

/** @typedef {{ name: string, path?: string, body?: Uint8Array }} Attachment */
/** @typedef {{ message?: string, value?: string }} Failure */
/** @typedef {{ status: string, retry: number, errors: Failure[], attachments: Attachment[] }} Attempt */
/**
 * @typedef {object} Test
 * @property {string} id
 * @property {string} expectedStatus
 * @property {{ line: number }} location
 * @property {Attempt[]} results
 * @property {() => string[]} titlePath
 * @property {() => keyof typeof OUTCOMES} outcome
 */

/** @param {string} _ @param {unknown} value */
function bounded(_, value) {
  if (typeof value !== "string") return value;
  const mark = value.length > MAX_TEXT ? "…\n[Cut. sandbox.log has what Playwright printed.]" : "";
  // A cut may have left half of a character.
  return Buffer.from(value.slice(0, MAX_TEXT)).toString() + mark;
}

/** @param {object} event @param {Uint8Array} [bytes] */
function report(event, bytes = new Uint8Array()) {
  const all = Buffer.concat([Buffer.from(`${JSON.stringify(event, bounded)}\n`), bytes]);
  for (let sent = 0; sent < all.length; ) sent += fs.writeSync(TO_HB, all, sent);
}

/** @param {Failure[]} errors */
const describeErrors = (errors) =>
  errors
    .map((error) => error.message || error.value)
    .join("\n")
    // eslint-disable-next-line no-control-regex
    .replace(/\u001b\[[\d;]*m/g, "");

/** @param {Attachment} attachment @param {Attachment[]} all */
function sendFile({ name, path: file, body }, all) {
  const [, picture, role] = /^(.*)-(expected|actual|diff)\.png$/.exec(name) || [];
  const expected = picture && all.find((other) => other.name === `${picture}-expected.png`)?.path;
  const baseline = expected && path.relative(process.env.HB_BASELINES, expected);
  const bytes = body || (file && fs.existsSync(file) && fs.readFileSync(file));
  const shown = path.extname(name) || !file ? name : name + path.extname(file);
  if (bytes) report({ event: "file", name: shown, size: bytes.length, role, baseline }, bytes);
}

module.exports = class {
  /** @param {unknown} _ @param {{ allTests: () => Test[] }} suite */
  onBegin(_, suite) {
    report({ event: "begin", count: suite.allTests().length });
  }

  /** @param {Test} test @param {Attempt} attempt */
  onTestEnd(test, { status, retry, errors, attachments }) {
    const title = test.titlePath().filter(Boolean).join(" › ");
    const outcome = status === "interrupted" ? "failed" : OUTCOMES[test.outcome()];
    const error =
      describeErrors(errors) || (outcome === "failed" ? `Its status is ${status}, and should be ${test.expectedStatus}.` : "");
    report({ event: "attempt", id: test.id, title, line: test.location.line, outcome, retry, error });
    const isKept = retry > 0 || ![test.expectedStatus, "skipped"].includes(status);
    for (const attachment of attachments) {
      // Playwright writes a baseline that is missing, and no later test may pass by that.
      const isBaseline = attachment.path?.startsWith(`${process.env.HB_BASELINES}/`);
      if (isBaseline && fs.statSync(attachment.path, { throwIfNoEntry: false })?.mtimeMs) fs.rmSync(attachment.path);
      if (isKept) sendFile(attachment, attachments);
      // The scratch space is small.
      if (["trace", "video"].includes(attachment.name) && attachment.path) fs.rmSync(attachment.path, { force: true });
    }
  }

  /** @param {Failure} error */
  onError(error) {
    report({ event: "problem", text: describeErrors([error]) });
  }

  /** @param {{ status: string }} result */
  onEnd({ status }) {
    report({ event: "end", status });
  }
};
