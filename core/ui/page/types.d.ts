// Generated from core/daemon/src/web/protocol. To update it, run `HB_BLESS=1 cargo test -p hb-daemon`.

type AccountInfo = { name: string, sites: Array<string>, saved: string, store: Protection, } | { name: string, sites: Array<string>, error: string, };

type ActionView = { id: string, verb: string, target?: Untrusted<string> | null, detail?: Untrusted<string> | null, page?: Untrusted<string> | null, changes?: Array<ChangeView>, why?: Untrusted<string> | null, };

type AdapterReview = { name: string,
/**
 * The repository that the adapter comes from, or `private`.
 */
source: string, file: string, domain: string | null, read_only: boolean,
/**
 * Whether the version that was approved earlier was read-only.
 */
was_read_only: boolean | null, sha256: string, code: Untrusted<string>,
/**
 * A unified diff against the version that was approved earlier.
 */
changes: Untrusted<string> | null, };

type ApprovalCard = {
/**
 * It stays the same while the group grows or shrinks.
 */
key: string, screenshot: string | null,
/**
 * The preview in Japanese, if hb wrote it.
 */
japanese: string | null,
/**
 * The run's name.
 */
name: string,
/**
 * The ids of all holds in the group.
 */
ids: Array<string>,
/**
 * If one action caused the holds, each of them, with beacons last. Otherwise empty.
 */
writes: Array<HoldView>,
/**
 * How many more holds belong to the group. They get a card once this one is answered.
 */
left_out: number, sites: Array<Untrusted<string>>,
/**
 * The grants that would let an adapter do this without asking.
 */
grants: Array<CardGrant>, id: string, run: string, kind: HoldKind, method: Untrusted<string>, url: Untrusted<string>, preview: Untrusted<string>, preview_truncated: boolean, size: number, sha256: string, content_type: Untrusted<string> | null, expires_at: string, repeat_of?: string | null, site?: Untrusted<string> | null, once_only?: boolean, overrides?: Array<Untrusted<string>>, group?: string | null, page?: Untrusted<string> | null, secrets?: Array<string>, operation?: Untrusted<string> | null, beacon?: boolean, shape?: string | null, digest?: string | null, cause?: "agent" | "user" | "page" | "unknown", action?: ActionView | null, refusal_pattern?: Untrusted<string> | null, read_pattern?: Untrusted<string> | null, empty_fields?: Array<Untrusted<string>>, difference?: Untrusted<string> | null,
/**
 * Whether the page that sent it no longer waits for the reply. If it is approved, it is sent all the same.
 */
is_abandoned?: boolean,
/**
 * Set on a first visit that hb asks about itself, because the run has a login.
 */
with_login?: boolean,
/**
 * For a notice, the feature that it is about. Absent means the browser.
 */
feature?: string | null,
/**
 * For a handover, its reason.
 */
reason?: HandoverReason | null,
/**
 * For a handover, whether the user has control.
 */
taken?: boolean | null,
/**
 * The adapter's name.
 */
adapter?: string | null, grant?: GrantOffer | null,
/**
 * The adapter's code and what has changed in it, for the user to approve.
 */
review?: AdapterReview | null, };

type ApprovedAdapter = { name: string, grants: Array<Grant>, };

type ArchiveContents = { run: string,
/**
 * The texts as the user has edited them, by name.
 */
texts: { [key in string]: string },
/**
 * The paths of recorded files, each with its masked content in Base64 if the user masked it.
 */
files: { [key in string]: string | null }, };

type ArchiveLocation = {
/**
 * Relative to the run's folder.
 */
path: string, absolute_path: string, };

type AuditedApproval = {
/**
 * Null if an earlier answer covered the request.
 */
hold: string | null,
/**
 * Null if nobody answered.
 */
allow: boolean | null, scope: string | null, };

type AuditedRequest = { time: string, method: string | null, url: string | null, action: string, reason: string | null, status: number | null, outcome: string | null,
/**
 * Set if the request needed the user's approval.
 */
write: AuditedApproval | null, };

type BaselineVersion = { format: number, name: string, version: number, sha256: string, by: string, at: string,
/**
 * The run that took the screenshot.
 */
run: string, };

type BrowserWindow = { tabs: Array<WindowTab>, current: number, dialog: PageDialog | null, popup: Popup | null, };

type CardGrant = {
/**
 * The hold that offers it.
 */
id: string, kind: string, target: string,
/**
 * The command line that makes the grant.
 */
command: string, };

type ChangeView = { label: Untrusted<string>, old: Untrusted<string>, new: Untrusted<string>, };

type ChangedLine = { added: boolean, text: string, };

type ChosenFile = { name: string, base64: string, };

type Code = "usage" | "bad-policy" | "untrusted-policy" | "no-run" | "refused" | "tool-off" | "secret-field" | "stale-ref" | "covered" | "not-ready" | "wrong-target" | "too-large" | "dialog-open" | "script" | "adapter" | "model" | "routine" | "tests" | "unfinished" | "load-failed" | "login-needed" | "timeout" | "browser" | "system";

type CopiedText = {
/**
 * UTF-8 in Base64, since tabs and invisible characters are spelled out in every other string.
 */
base64: string, };

type DesktopApp = { name: string, title: string, };

type FeedCommand = { "type": "watch", runs: Array<string>, ended: number, } | { "type": "input", run: string, input: Input, } | { "type": "vnc", run: string, chunk: VncChunk, };

type FeedEvent = { "type": "overview" } & Overview | { "type": "window", run: string, window: BrowserWindow, } | { "type": "frame", run: string, jpeg: string, } | { "type": "viewer", run: string, url: string, apps: Array<DesktopApp>, } | { "type": "vnc", run: string, bytes: string, };

type FileRecord = {
/**
 * Relative to the run's folder. A page chooses the name of a download.
 */
path: Untrusted<string>, size: number, sha256: string,
/**
 * `None` while the run is open or is exempt from expiry.
 */
expires: string | null,
/**
 * For a screenshot: 1 if it may show a login or a payment form, and otherwise 0.
 */
login: number | null, };

type FrameImage = {
/**
 * In Base64.
 */
jpeg: string, };

type FramePosition = { ms: number, at: number, size: number, };

type Grant = {
/**
 * `host`, `account`, or a method.
 */
kind: string,
/**
 * The host, the account's name, or the host and the path.
 */
target: string, };

type GrantOffer = { kind: string, target: string,
/**
 * The command line that makes the grant.
 */
command: string, };

type HandoverOutcome = "given-back" | "declined" | "expired" | "withdrawn" | "run-ended";

type HandoverReason = "login" | "captcha" | "one-time-code" | "payment" | "other" | "failures" | "by-hand";

type HandoverRecord = { id: string, reason: HandoverReason, asked: string,
/**
 * `None` unless the user took over.
 */
started: string | null, ended: string | null, outcome: HandoverOutcome | null, };

type HoldDetail = { url: Untrusted<string>, headers: Array<[Untrusted<string>, Untrusted<string>]>, body: Untrusted<string>,
/**
 * Whether the body is longer than this.
 */
cut: boolean, };

type HoldKind = "write" | "first-visit" | "websocket" | "other" | "notice" | "javascript" | "upload" | "account" | "adapter" | "instruction" | "limit" | "repair" | "handover";

type HoldRecord = { id: string, step: number, kind: HoldKind, method: Untrusted<string>, url: Untrusted<string>, sha256: string, screenshot: string | null, outcome: string | null, };

type HoldView = { id: string, run: string, kind: HoldKind, method: Untrusted<string>, url: Untrusted<string>, preview: Untrusted<string>, preview_truncated: boolean, size: number, sha256: string, content_type: Untrusted<string> | null, expires_at: string, repeat_of?: string | null, site?: Untrusted<string> | null, once_only?: boolean, overrides?: Array<Untrusted<string>>, group?: string | null, page?: Untrusted<string> | null, secrets?: Array<string>, operation?: Untrusted<string> | null, beacon?: boolean, shape?: string | null, digest?: string | null, cause?: "agent" | "user" | "page" | "unknown", action?: ActionView | null, refusal_pattern?: Untrusted<string> | null, read_pattern?: Untrusted<string> | null, empty_fields?: Array<Untrusted<string>>, difference?: Untrusted<string> | null,
/**
 * Whether the page that sent it no longer waits for the reply. If it is approved, it is sent all the same.
 */
is_abandoned?: boolean,
/**
 * Set on a first visit that hb asks about itself, because the run has a login.
 */
with_login?: boolean,
/**
 * For a notice, the feature that it is about. Absent means the browser.
 */
feature?: string | null,
/**
 * For a handover, its reason.
 */
reason?: HandoverReason | null,
/**
 * For a handover, whether the user has control.
 */
taken?: boolean | null,
/**
 * The adapter's name.
 */
adapter?: string | null, grant?: GrantOffer | null,
/**
 * The adapter's code and what has changed in it, for the user to approve.
 */
review?: AdapterReview | null, };

type ImageRole = "expected" | "actual" | "diff";

type Input = { "kind": "mouse", change: Transition, x: number, y: number, button: number, buttons: number, clicks: number, modifiers: number, } | { "kind": "wheel", x: number, y: number, across: number, down: number, } | { "kind": "key", change: Transition, key: string, code: string, number: number, text: string, modifiers: number, } | { "kind": "text", text: string, } | { "kind": "compose", text: string, };

type JsonValue = number | string | boolean | Array<JsonValue> | { [key in string]: JsonValue } | null;

type ListedSite = { site: string, tier: string, expires: string | null, };

type NewBrowserRun = { url: string, name: string, project: string | null,
/**
 * Whether the user has control from the start.
 */
by_hand: boolean, };

type Overview = {
/**
 * The daemon's build id. A page that has seen another one reloads, to get this build's scripts.
 */
build: Array<number>, queue: Array<ApprovalCard>,
/**
 * How many more cards are waiting.
 */
unlisted: number,
/**
 * The open runs and the latest ended ones, newest first.
 */
runs: Array<RunHeader>,
/**
 * The routines whose schedules are paused.
 */
paused: Array<string>, };

type PageCall = { "call": "answer-holds", run: string, ids: Array<string>, allow: boolean, scope: string | null, } | { "call": "answer-question", id: string, allow: boolean, } | { "call": "consent", feature: string | null | undefined, agreed: boolean, } | { "call": "hold-detail", run: string, id: string, } | { "call": "ask-about-withheld", run: string, id: string, } | { "call": "grant", run: string, ids: Array<string>, } | { "call": "revoke-adapter", name: string, grant: Grant | null, } | { "call": "open-browser" } & NewBrowserRun | { "call": "start-workflow", workflow: WorkflowCommand, project: string | null, } | { "call": "finish", run: string, } | { "call": "stop", run: string, } | { "call": "stop-all" } | { "call": "take-over", run: string, } | { "call": "navigate", run: string, to: { command: string; [argument: string]: unknown }, } | { "call": "answer-popup", run: string, id: number, answer: PopupAnswer, } | { "call": "copied-text", run: string, } | { "call": "open-app", run: string, app: string, } | { "call": "type-text", run: string, text: string, } | { "call": "save-account", run: string, name: string, } | { "call": "give-back", run: string, } | { "call": "report", run: string, } | { "call": "requests", run: string, filter: RequestFilter, } | { "call": "video", run: string, } | { "call": "frame", run: string, at: number, size: number, } | { "call": "open-trace", run: string, path: string, } | { "call": "accept-baseline", run: string, actual: string, } | { "call": "review-share", run: string, } | { "call": "build-archive" } & ArchiveContents | { "call": "routines", language: string, } | { "call": "save-routine", run: string, name: string, language: string, } | { "call": "routine-code", name: string, } | { "call": "make-test", name: string, project: string, } | { "call": "schedule", schedule: ScheduleRequest, } | { "call": "settings" } | { "call": "change-settings", values: Record<string, unknown>, } | { "call": "forget-account", name: string, } | { "call": "projects" } | { "call": "set-tier" } & TierChange | { "call": "forget-answer", policy: string | null, id: string, };

type PageDialog = { kind: Untrusted<string>, message: Untrusted<string>,
/**
 * The initial text of a prompt.
 */
suggested: Untrusted<string>, };

type Picker = {
/**
 * `select`, or the type of an `<input>`.
 */
type: Untrusted<string>, value: Untrusted<string>, min: Untrusted<string>, max: Untrusted<string>, step: Untrusted<string>, options: Array<PickerOption>, };

type PickerOption = { value: Untrusted<string>, label: Untrusted<string>, isDisabled: boolean, };

type Plan = {
/**
 * The sites that the run was told to open.
 */
sites: Array<string>, apps: Array<string>,
/**
 * Where the run may write without asking.
 */
unasked: Array<string>,
/**
 * Whether the first URL had a query, whose values are not recorded.
 */
had_query: boolean,
/**
 * The plan in the model's own words.
 */
said: Untrusted<string> | null, };

type Popup = {
/**
 * An answer names this, so that it cannot reach a later popup, which may be another site's.
 */
id: number,
/**
 * The origin that gets the answer.
 */
site: Untrusted<string>, } & ({ "kind": "login" } | { "kind": "files", multiple: boolean, } | { "kind": "picker" } & Picker);

type PopupAnswer = { "kind": "login", user: string, password: string, } | { "kind": "files", files: Array<ChosenFile>, } | { "kind": "picker", value: string, } | { "kind": "cancel" };

type PreviousRun = {
/**
 * The first of the changed lines. Null if either run has no result.
 */
changes: Array<ChangedLine> | null,
/**
 * The number of all changed lines.
 */
count: number, run: string, name: string, feature: RunKind, state: RunState, summary: Untrusted<string>,
/**
 * The folder that holds the run's policy file.
 */
project: string | null,
/**
 * The cost of the model calls that hb made.
 */
cost_usd: number, started: string, ended: string | null, };

type ProjectInfo = {
/**
 * The policy file. Null for the entry of the runs that have no policy.
 */
policy: string | null, folder: string | null, sites: Array<ListedSite>,
/**
 * How many more sites the policy lists.
 */
unlisted: number, answers: Array<RememberedAnswer>, error: string | null, };

type ProjectList = { projects: Array<ProjectInfo>, };

type Protection = "file" | "key-store";

type RememberedAnswer = { id: string,
/**
 * `first-visit` for a site, and `write` for a pattern of writes.
 */
kind: string, subject: string, allow: boolean, time: string, };

type RequestFilter = "all" | "writes";

type RequestLog = {
/**
 * The latest of the requests.
 */
requests: Array<AuditedRequest>,
/**
 * The number of all requests.
 */
count: number,
/**
 * Whether the run's files have been removed.
 */
expired: boolean,
/**
 * The path of the run's Playwright trace.
 */
trace: string | null, };

type RoutineCode = { code: string, };

type RoutineEntry = RoutineInfo | { name: string, error: Untrusted<string>, };

type RoutineInfo = { name: string, version: number, task: Untrusted<string>, from_run: string,
/**
 * The steps in words. They name elements of pages.
 */
lines: Array<Untrusted<string>>, inputs: Array<RoutineInput>,
/**
 * Whether it is a desktop plan, which a model follows, instead of steps that hb replays.
 */
is_plan: boolean, sites: Array<string>, folder: string, };

type RoutineInput = { name: Untrusted<string>,
/**
 * The value that was typed in the recorded run, unless it was withheld as a secret.
 */
default: Untrusted<string> | null, };

type RoutineSaved = {
/**
 * The numbers of the run's steps that the routine lacks, because they failed or were refused.
 */
left_out: Array<number>, note?: string, name: string, version: number, task: Untrusted<string>, from_run: string,
/**
 * The steps in words. They name elements of pages.
 */
lines: Array<Untrusted<string>>, inputs: Array<RoutineInput>,
/**
 * Whether it is a desktop plan, which a model follows, instead of steps that hb replays.
 */
is_plan: boolean, sites: Array<string>, folder: string, };

type RoutinesAndSchedules = { routines: Array<RoutineEntry>, schedules: Array<ScheduleStatus>, };

type RunHeader = {
/**
 * Of an open run: a number that rises with each change.
 */
revision: number | null,
/**
 * Of an open run: how long a hold or a takeover waits for the user.
 */
hold_seconds: number | null,
/**
 * Of an open run: the page's own writes that were neither sent nor asked about.
 */
withheld: Array<WithheldView>,
/**
 * Of an open run: the latest writes that their pages withdrew before the user answered.
 */
given_up: Array<HoldView>, run: string, name: string, feature: RunKind, state: RunState, summary: Untrusted<string>,
/**
 * The folder that holds the run's policy file.
 */
project: string | null,
/**
 * The cost of the model calls that hb made.
 */
cost_usd: number, started: string, ended: string | null, asked: string, asked_by: string, routine: string | null,
/**
 * `None`, which is `{}` in JSON, until the sandbox has started.
 */
versions: Partial<Versions>,
/**
 * `None`, which is `{}` in JSON, until the run has a plan.
 */
plan: Partial<Plan>, };

type RunKind = "browse" | "site" | "task" | "desktop" | "routine" | "repair" | "test" | "mend";

type RunReport = {
/**
 * The text of the last page, or an adapter's data.
 */
page: string | null, previous: PreviousRun | null, tests: TestReport | null, folder: string, run: string, name: string, feature: RunKind, state: RunState, summary: Untrusted<string>,
/**
 * The folder that holds the run's policy file.
 */
project: string | null,
/**
 * The cost of the model calls that hb made.
 */
cost_usd: number, started: string, ended: string | null, steps: Array<StepRecord>, holds: Array<HoldRecord>, handovers: Array<HandoverRecord>, files: Array<FileRecord>, asked: string, asked_by: string, routine: string | null,
/**
 * `None`, which is `{}` in JSON, until the sandbox has started.
 */
versions: Partial<Versions>,
/**
 * `None`, which is `{}` in JSON, until the run has a plan.
 */
plan: Partial<Plan>, };

type RunState = "queued" | "preparing" | "running" | "waiting" | "takeover" | "done" | "failed" | "stopped" | "unknown";

type SavedAccount = { store: Protection,
/**
 * The names of the IndexedDB databases that it lacks.
 */
unsaved: Array<string>, };

type ScheduleDraft = { routine: string, project?: string | null, at?: string | null, on?: string | null, zone?: string | null, every?: string | null, inputs?: { [key in string]: string }, language: string, };

type ScheduleProposal = { terms: Terms,
/**
 * The timing in words.
 */
when: string,
/**
 * The first occurrence.
 */
next: string | null, lines: Array<Untrusted<string>>,
/**
 * The only sites that the routine may read.
 */
sites: Array<string>,
/**
 * The accounts that it gets without asking.
 */
accounts: Array<string>,
/**
 * The steps that write.
 */
lasting: Array<Untrusted<string>>,
/**
 * The steps that will wait for the user each time.
 */
asking: Array<Untrusted<string>>,
/**
 * The steps that write to a path with an id in it, which the site may change.
 */
varying: Array<Untrusted<string>>,
/**
 * The steps that write to a path that was stored masked.
 */
masked: Array<Untrusted<string>>, };

type ScheduleRequest = { "do": "propose" } & ScheduleDraft | { "do": "approve", terms: Terms, } | { "do": "list" } | { "do": "pause", routine: string, } | { "do": "remove", routine: string, };

type ScheduleStatus = { routine: string,
/**
 * The timing in words. Null if the stored terms cannot be read.
 */
when: string | null, project: string | null,
/**
 * The next occurrence. Null while the schedule is paused.
 */
due: string | null,
/**
 * `due` in the schedule's own time zone.
 */
next: string | null,
/**
 * Why the schedule is paused. This may quote the page on which a run failed.
 */
paused: Untrusted<string> | null, last_run: string | null,
/**
 * The latest occurrence that started no run, and why.
 */
skipped: string | null, };

type SettingsView = { values: Record<string, unknown>, accounts: Array<AccountInfo>, adapters: Array<ApprovedAdapter>, };

type ShareReview = { report: RunReport, writes: RequestLog, all: RequestLog, };

type StartedRun = { run: string, };

type StepRecord = { step: number, action: string,
/**
 * The element or the URL.
 */
target: Untrusted<string> | null,
/**
 * The command's arguments, masked. An adapter chooses the names of its own.
 */
arguments: { [key in string]: JsonValue },
/**
 * `None` until the step has ended.
 */
status: StepStatus | null, error: Code | null,
/**
 * The paths of the screenshots before and after the step.
 */
before: string | null, after: string | null, started: string,
/**
 * Why the model or the routine made the step.
 */
reason: Untrusted<string> | null,
/**
 * How a routine would replay the step. Only the code that makes routines knows this format.
 */
replay: JsonValue | null, };

type StepStatus = "ok" | "held" | "error";

type StoppedRuns = { count: number, };

type Terms = { routine: string, version: number, sha256: string,
/**
 * The folder of the policy that its runs are under.
 */
project: string | null, timing: unknown, inputs: { [key in string]: string }, };

type TestAttempt = { error: string, files: Array<string>,
/**
 * The files of each screenshot comparison, by the name of its baseline.
 */
pictures: { [key in string]: { [key in ImageRole]?: string } }, };

type TestBranch = { branch: string, file: string, message: string, };

type TestCase = { title: string, line: number,
/**
 * The outcome after the latest attempt.
 */
outcome: TestOutcome, attempts: Array<TestAttempt>, };

type TestOutcome = "passed" | "failed" | "flaky" | "skipped";

type TestReport = {
/**
 * The tests that failed in any attempt.
 */
tests: Array<TestCase>, notes: Array<string>,
/**
 * The current version of each baseline.
 */
baselines: { [key in string]: BaselineVersion },
/**
 * Whether the run tried out a patch.
 */
is_trial: boolean, };

type TierChange = { policy: string, site: string,
/**
 * The tier's key in a policy file. With none, the site is removed from every tier.
 */
tier: string | null, expires: string | null, };

type TraceAddress = { url: string, };

type Transition = "down" | "up" | "move";

type Untrusted<T = string> = T;

type Versions = { hb: string,
/**
 * The sandbox's back end.
 */
sandbox: string,
/**
 * The SHA-256 of the policy file.
 */
policy: string | null, browser?: string, playwright?: string, routine?: number,
/**
 * The SHA-256 of the adapter's source.
 */
adapter?: string, };

type VideoIndex = { frames: Array<FramePosition>, };

type VncChunk = {
/**
 * The URL of the viewer that sent them. One that has been replaced may still be sending.
 */
viewer: string,
/**
 * In Base64.
 */
bytes: string, };

type WindowTab = { tab: number,
/**
 * The page's origin, which is empty if its URL has no host.
 */
site: Untrusted<string>, path: Untrusted<string>, loading: boolean, };

type WithheldView = { id: string, kind: HoldKind, method: Untrusted<string>, url: Untrusted<string>, count: number, has_typed_text?: boolean, };

type WorkflowCommand = { "command": "browse",
/**
 * The task, in words
 */
task: string,
/**
 * Return at once, and do not wait for the end
 */
detach?: boolean, } | { "command": "desktop",
/**
 * The task, in words
 */
task: string,
/**
 * Return at once, and do not wait for the end
 */
detach?: boolean, } | { "command": "routine-run",
/**
 * Its name
 */
name: string,
/**
 * Values in place of those that were typed, by the names that op_routine_list gives
 */
inputs: { [key in string]: string },
/**
 * Without this, the latest version
 */
at?: number,
/**
 * Return at once, and do not wait for the end
 */
detach?: boolean, } | { "command": "test-run",
/**
 * The folder that has playwright.config.ts. Without this, the current one
 */
dir: string | null,
/**
 * Arguments for `playwright test`, such as a file or --grep
 */
args: Array<string>,
/**
 * Return at once, and do not wait for the end
 */
detach?: boolean, } | { "command": "test-mend", run: string, pull_request: boolean, detach?: boolean, } | { "command": "routine-repair", name: string, detach?: boolean, };
