// What the daemon sends. Only the type checker reads this file.

type State = "queued" | "preparing" | "running" | "waiting" | "takeover" | "done" | "failed" | "stopped" | "unknown";

/** One card of "Your turn": the first of its holds, and the ids of all. */
interface Question {
  /** Of a notice that is not the browser's. */
  feature?: string;
  key: string;
  ids: string[];
  id: string;
  run: string;
  name: string;
  kind: string;
  method: string;
  url: string;
  preview: string;
  preview_truncated: boolean;
  size: number;
  content_type: string | null;
  expires_at: string;
  sites: string[];
  screenshot?: string | null;
  page?: string;
  group?: string;
  repeat_of?: string;
  once_only?: boolean;
  overrides?: string[];
  /** Of GraphQL. */
  operation?: string;
  /** Set on hb's own question about another site, in a run that has a login. */
  with_login?: boolean;
  secrets?: string[];
  reason?: string;
  japanese: string | null;
  /** The one whose run this is. */
  adapter?: string;
  review?: Review;
  /** What would spare the question, each with its hold. */
  grants: (Grant & { id: string })[];
}

interface Review {
  name: string;
  source: string;
  file: string;
  domain: string | null;
  read_only: boolean;
  was_read_only: boolean | null;
  code: string;
  changes: string | null;
}

interface Grant {
  kind: string;
  target: string;
}

interface Approval {
  name: string;
  grants: Grant[];
}

interface Run {
  run: string;
  name: string;
  feature: string;
  routine: string | null;
  cost_usd: number;
  asked: string;
  asked_by: string;
  project: string | null;
  state: State;
  summary: string;
  started: string;
  ended: string | null;
  plan: { sites?: string[]; apps?: string[]; unasked?: string[]; had_query?: boolean; said?: string | null };
  revision?: number;
  /** How many milliseconds anything waits for the person. */
  patience?: number;
}

interface Overview {
  turn: Question[];
  unlisted: number;
  runs: Run[];
  /** The routines whose schedule is. */
  paused: string[];
}

interface Step {
  step: number;
  action: string;
  target: string | null;
  arguments: Record<string, unknown>;
  reason: string | null;
  status: string | null;
  error: string | null;
  before: string | null;
  after: string | null;
  started: string;
}

interface Handover {
  reason: string;
  asked: string;
  started: string | null;
  ended: string | null;
  outcome: string | null;
}

interface RecordedFile {
  path: string;
  size: number;
  login: number | null;
}

type Comparison = { expected?: string; actual?: string; diff?: string };
type Baseline = { version: number; by: string; at: string; run: string };

interface ScreenTest {
  title: string;
  outcome: string;
  attempts: { error: string; files: string[]; pictures: Record<string, Comparison> }[];
}

interface RunReport extends Run {
  tests: { tests: ScreenTest[]; notes: string[]; is_trial: boolean; baselines: Record<string, Baseline> } | null;
  steps: Step[];
  holds: { step: number; kind: string; method: string; url: string; outcome: string | null }[];
  handovers: Handover[];
  files: RecordedFile[];
  folder: string;
  page: string | null;
  previous: (Run & { changes: { added: boolean; text: string }[] | null; count: number }) | null;
}

interface LoggedRequest {
  time: string;
  method: string | null;
  url: string | null;
  action: string | null;
  reason: string | null;
  status: number | null;
  outcome: string | null;
  write: { hold: string | null; allow: boolean | null; scope: string | null; size: number | null } | null;
}

interface Requests {
  requests: LoggedRequest[];
  count: number;
  expired: boolean;
  trace: string | null;
}

interface PageDialog {
  kind: string;
  message: string;
  suggested: string;
}

interface BrowserWindow {
  tabs: { tab: number; site: string; path: string; loading: boolean }[];
  current: number;
  dialog: PageDialog | null;
}

interface Project {
  policy: string | null;
  folder: string | null;
  sites: { site: string; tier: string; expires: string | null }[];
  unlisted: number;
  answers: { id: string; subject: string; allow: boolean; time: string }[];
  error: string | null;
}

interface Account {
  name: string;
  sites: string[];
  saved?: string;
  store?: string;
  error?: string;
}

interface Routine {
  name: string;
  version: number;
  task: string;
  lines: string[];
  is_plan: boolean;
  inputs: { name: string; default: string | null }[];
  error?: string;
}

interface Schedule {
  routine: string;
  when: string;
  project: string | null;
  next: string | null;
  paused: string | null;
  skipped: string | null;
}

/** A schedule that waits for its approval. */
interface Proposal {
  terms: { project: string | null; inputs: Record<string, string> };
  when: string;
  next: string;
  lines: string[];
  sites: string[];
  accounts: string[];
  lasting: string[];
  asking: string[];
  varying: string[];
  masked: string[];
}

interface FeedEvent {
  overview?: Overview;
  run?: string;
  jpeg?: string;
  window?: BrowserWindow;
  /** The URL of a desktop's new viewer. */
  viewer?: string;
  apps?: { app: string; is: string }[];
  vnc?: string;
}

type ToFrame = { bytes?: Uint8Array; isOperated?: boolean };
type FromFrame = { bytes?: Uint8Array; signal?: "ready" | "leave" | "stop" };

type Child = Node | string | false | null | undefined;
