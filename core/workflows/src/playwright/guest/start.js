// Runs in the sandbox. It copies the project, gives Playwright a browser and hb's settings, and starts it.

const { spawnSync } = require("node:child_process");
const { createHash } = require("node:crypto");
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");

// The work folder is at its own path, which may be in /tmp.
const [WORKSPACE, COPY, SCRATCH] = [process.cwd(), "/run/hb/project", "/run/hb/playwright"];
const OUTPUTS = ["test-results", "playwright-report"];
const CACHES = [".cache", ".vite", ".vite-temp"];
const CACHE_MARKERS = ["CACHEDIR.TAG", "pyvenv.cfg"];
const MAX_COPIED_BYTES = 32 << 20;
const GLOBAL_MODULES = ["/usr/local/lib/node_modules", "/usr/lib/node_modules", "/usr/share/nodejs"];
const SHELL = "/usr/lib/chromium/chromium-headless-shell";
const CHROMIUMS = [SHELL, "/usr/lib64/chromium-browser/headless_shell", "/usr/lib/chromium/chromium"];

/** Where the versions of Playwright look for each program, below its folder. */
const PROGRAM_PATHS = {
  chromium: ["chrome-linux/chrome", "chrome-linux64/chrome"],
  "chromium-headless-shell": ["chrome-linux/headless_shell", "chrome-headless-shell-linux64/chrome-headless-shell"],
  ffmpeg: ["ffmpeg-linux"],
};

/** @type {{ arguments: string[], config: string | null, patch: Record<string, string>, baselines: string, accepted: Record<string, string>, reporter: string }} */
const options = JSON.parse(fs.readFileSync(0, "utf8"));

/** @param {"note" | "problem"} event @param {string} text */
const report = (event, text) => fs.writeSync(1, `${JSON.stringify({ event, text })}\n`);

/** @param {string} target @param {string} name */
function link(target, name) {
  fs.mkdirSync(path.dirname(name), { recursive: true });
  fs.symlinkSync(target, name);
}

/**
 * Packages are linked one by one, since tools keep caches beside them. A baseline that nobody accepted is left out.
 * @param {string} folder
 */
function copy(folder) {
  fs.mkdirSync(path.join(COPY, folder), { recursive: true });
  const holdsPackages = /(^|\/)node_modules(\/@[^/]+)?$/.test(folder);
  for (const entry of fs.readdirSync(path.join(WORKSPACE, folder), { withFileTypes: true })) {
    const name = path.join(folder, entry.name);
    const [from, to] = [path.join(WORKSPACE, name), path.join(COPY, name)];
    if (entry.name === ".git" || OUTPUTS.includes(name) || (holdsPackages && CACHES.includes(entry.name))) continue;
    if (holdsPackages && !(entry.isDirectory() && entry.name.startsWith("@"))) link(packageAt(from), to);
    else if (!entry.isSymbolicLink() && shouldLink(from)) link(from, to);
    else if (entry.isDirectory()) copy(name);
    else if (name.startsWith(`${options.baselines}/`)) copyBaseline(name, entry.isFile());
    else if (entry.isSymbolicLink()) link(fs.readlinkSync(from), to);
    else if (entry.isFile()) fs.copyFileSync(from, to);
  }
}

/**
 * One of the project's own packages may be built or patched, so that is the copy.
 * @param {string} place @returns {string}
 */
function packageAt(place) {
  const real = fs.existsSync(place) ? fs.realpathSync(place) : place;
  const isOwn = `${real}/`.startsWith(`${WORKSPACE}/`) && !real.includes("/node_modules/");
  return isOwn ? COPY + real.slice(WORKSPACE.length) : place;
}

/**
 * Whether a file or folder is linked instead of copied: it is too large, a cache or virtual environment, or unreadable.
 * @param {string} place @returns {boolean}
 */
function shouldLink(place) {
  if (place.startsWith(`${WORKSPACE}/${options.baselines}`)) return false;
  try {
    fs.accessSync(place, fs.constants.R_OK);
    return fs.statSync(place).size > MAX_COPIED_BYTES || CACHE_MARKERS.some((marker) => fs.existsSync(`${place}/${marker}`));
  } catch (_) {
    return true;
  }
}

/** @param {string} name @param {boolean} isFile */
function copyBaseline(name, isFile) {
  if (!name.endsWith(".png")) return;
  const bytes = isFile ? fs.readFileSync(path.join(WORKSPACE, name)) : "";
  if (options.accepted[path.relative(options.baselines, name)] === createHash("sha256").update(bytes).digest("hex")) {
    fs.writeFileSync(path.join(COPY, name), bytes);
    // By this time stamp, the reporter tells it from a baseline that Playwright has written.
    fs.utimesSync(path.join(COPY, name), 0, 0);
  } else {
    report("note", `Nobody has accepted ${name} as it is, so it was not used.`);
  }
}

/**
 * The folder of the test runner: the project's, or else the sandbox's.
 * @returns {string}
 */
function findPlaywright() {
  const names = ["@playwright/test", "playwright"];
  const own = path.join(COPY, "node_modules");
  const isRunner = (/** @type {string} */ folder) => fs.existsSync(path.join(folder, "cli.js"));
  const found = [own, ...GLOBAL_MODULES].flatMap((root) => names.map((name) => path.join(root, name))).find(isRunner);
  if (!found)
    throw new Error(
      "Neither the project nor the sandbox has Playwright Test. Install @playwright/test, or name the folder that has node_modules, and add -- --config FILE.",
    );
  if (!found.startsWith(own)) link(found, path.join(own, found.endsWith("/test") ? names[0] : names[1]));
  if (!fs.existsSync(path.join(own, names[0]))) alias(path.join(own, names[0]), `${names[1]}/test`);
  return fs.realpathSync(found);
}

/**
 * Tests import `@playwright/test`, which is no more than another name for a part of `playwright`.
 * @param {string} folder @param {string} real
 */
function alias(folder, real) {
  const exports = { import: "./index.mjs", default: "./index.js" };
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(`${folder}/package.json`, JSON.stringify({ exports }));
  fs.writeFileSync(`${folder}/index.js`, `module.exports = require("${real}");`);
  fs.writeFileSync(`${folder}/index.mjs`, `export * from "${real}";\nexport { default } from "${real}";`);
}

/** @param {string} runner @returns {{ core: string, version: string, browsers: { name: string, revision: string, browserVersion?: string }[] }} */
function describe(runner) {
  const beside = (/** @type {string} */ folder, /** @type {string} */ name) =>
    path.dirname(createRequire(path.join(folder, "cli.js")).resolve(`${name}/package.json`));
  const core = beside(beside(runner, "playwright"), "playwright-core");
  const read = (/** @type {string} */ name) => JSON.parse(fs.readFileSync(path.join(core, name), "utf8"));
  return {
    core: path.relative(WORKSPACE, core),
    version: read("package.json").version,
    browsers: read("browsers.json").browsers,
  };
}

/** @param {string} name @returns {string | undefined} */
function findProgram(name) {
  const inImage = (/** @type {keyof typeof PROGRAM_PATHS} */ kind) =>
    (fs.existsSync("/ms-playwright") ? fs.readdirSync("/ms-playwright") : [])
      .filter((/** @type {string} */ folder) => folder.startsWith(`${kind.replace(/-/g, "_")}-`))
      .flatMap((/** @type {string} */ folder) => PROGRAM_PATHS[kind].map((place) => `/ms-playwright/${folder}/${place}`));
  const all =
    name === "ffmpeg"
      ? [...inImage("ffmpeg"), "/usr/bin/ffmpeg"]
      : [process.env.HB_CHROMIUM, ...inImage("chromium-headless-shell"), ...CHROMIUMS];
  return all.find((file) => file && fs.existsSync(file));
}

/**
 * Makes the folder that Playwright would have downloaded. Returns the version of Chromium.
 * @param {ReturnType<typeof describe>} playwright @returns {string}
 */
function provideBrowsers({ version, browsers }) {
  const chromium = findProgram("chromium");
  if (!chromium)
    throw new Error("The sandbox has no Chromium. Install chromium-headless-shell, or build the browser image.");
  for (const { name, revision } of browsers) {
    const folder = `${name.replace(/-/g, "_")}-${revision}`;
    const [program, places] = [findProgram(name), PROGRAM_PATHS[/** @type {keyof typeof PROGRAM_PATHS} */ (name)] || []];
    const exact = `/ms-playwright/${folder}`;
    if (fs.existsSync(exact)) link(exact, `${SCRATCH}/browsers/${folder}`);
    else if (program) places.forEach((place) => link(program, `${SCRATCH}/browsers/${folder}/${place}`));
  }
  const [has = "?"] = /\d+(\.\d+){3}/.exec(spawnSync(chromium, ["--version"], { encoding: "utf8" }).stdout) || [];
  const wants = browsers.find((browser) => browser.name === "chromium")?.browserVersion || "?";
  if (has.split(".")[0] !== wants.split(".")[0]) {
    const next = "If a test fails only here, set browser_image to the image of that Playwright.";
    report("note", `Playwright ${version} is made for Chromium ${wants}, and the sandbox has ${has}. ${next}`);
  }
  return has;
}

/**
 * The project's settings with hb's on top. The text of this function goes into the file that Playwright reads.
 * @param {any} given @param {object} use @param {string} pathTemplate @returns {any}
 */
function extend(given, use, pathTemplate) {
  // Playwright takes a promise too, and what a compiler makes of a default export.
  if (given?.then) return given.then((/** @type {any} */ resolved) => extend(resolved, use, pathTemplate));
  if (given?.default) return extend(given.default, use, pathTemplate);
  const config = given || {};
  // Playwright turns Chromium's own sandbox off unless it is told otherwise. A project's options replace the top ones.
  const launch = (/** @type {any} */ part) => ({
    chromiumSandbox: true,
    ...(part.use?.launchOptions ?? config.use?.launchOptions),
  });
  /** @param {any} part @param {any} expect */
  const override = (part, expect) => ({
    ...part,
    use: { ...part.use, ...use, launchOptions: launch(part) },
    expect: { ...expect, toHaveScreenshot: { ...expect?.toHaveScreenshot, pathTemplate } },
  });
  const projects = config.projects?.map((/** @type {any} */ project) => override(project, project.expect || config.expect));
  return { ...override(config, config.expect), ...(projects && { projects }) };
}

/** @returns {string} */
function writeConfig() {
  const hasVideo = findProgram("ffmpeg") !== undefined;
  if (!hasVideo) report("note", "The sandbox has no ffmpeg, so there are no videos.");
  if (!options.config) report("note", "The folder has no playwright.config file, so Playwright's defaults were used.");
  const use = { trace: "on", video: hasVideo ? "on" : "off" };
  const template = `${COPY}/${options.baselines}/{testFilePath}/{arg}{-projectName}{ext}`;
  const [extension, source] = [
    path.extname(options.config || "none.cjs"),
    JSON.stringify(`./${path.basename(options.config || "")}`),
  ];
  const made = `(${extend})(config, ${JSON.stringify(use)}, ${JSON.stringify(template)});`;
  const text =
    extension === ".cjs"
      ? `const config = ${options.config ? `require(${source})` : "{}"};\nmodule.exports = ${made}`
      : `import config from ${source};\nexport default ${made}`;
  const file = path.join(COPY, path.dirname(options.config || ""), `hb.config${extension}`);
  fs.writeFileSync(file, text);
  return file;
}

/**
 * The sandbox's own Trace Viewer goes out before any of the project's code runs.
 * @param {string} root @param {string} folder
 */
function sendViewer(root, folder) {
  for (const entry of fs.readdirSync(path.join(root, folder), { withFileTypes: true })) {
    const name = path.join(folder, entry.name);
    if (entry.isDirectory()) sendViewer(root, name);
    if (!entry.isFile()) continue;
    const bytes = fs.readFileSync(path.join(root, name));
    fs.writeFileSync(1, `${JSON.stringify({ event: "viewer", name, size: bytes.length })}\n`);
    fs.writeFileSync(1, bytes);
  }
}

/** @returns {number} */
function main() {
  copy(".");
  for (const [name, text] of Object.entries(options.patch)) fs.writeFileSync(path.join(COPY, name), text);
  const runner = findPlaywright();
  const playwright = describe(runner);
  if (Number(playwright.version.split(".")[1]) < 50) {
    throw new Error(`The project has Playwright ${playwright.version}, and hb needs 1.50 or later.`);
  }
  const browser = provideBrowsers(playwright);
  if (GLOBAL_MODULES.some((root) => runner.startsWith(`${root}/`))) {
    sendViewer(path.resolve(WORKSPACE, playwright.core, "lib/vite/traceViewer"), ".");
  }
  fs.writeSync(
    1,
    `${JSON.stringify({ event: "versions", playwright: playwright.version, core: playwright.core, browser })}\n`,
  );
  fs.writeFileSync(`${SCRATCH}/reporter.cjs`, options.reporter);
  const own = [`--config=${writeConfig()}`, `--reporter=list,${SCRATCH}/reporter.cjs`, `--output=${SCRATCH}/results`];
  const argv = [path.join(runner, "cli.js"), "test", ...own, "--update-snapshots=missing", ...options.arguments];
  const env = {
    ...process.env,
    HB_BASELINES: `${COPY}/${options.baselines}`,
    PLAYWRIGHT_BROWSERS_PATH: `${SCRATCH}/browsers`,
    PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS: "1",
  };
  // What the tests print goes to the log, and the reporter gets hb's pipe as descriptor 3.
  return spawnSync(process.execPath, argv, { cwd: COPY, env, stdio: ["ignore", 2, 2, 1] }).status ?? 1;
}

try {
  process.exitCode = main();
} catch (error) {
  const { message } = /** @type {Error} */ (error);
  report(
    "problem",
    message.startsWith("ENOSPC")
      ? "The folder's copy does not fit in 1 GiB. Name a smaller folder, or remove what was built there."
      : message,
  );
  process.exitCode = 1;
}
