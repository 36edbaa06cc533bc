-- Version 3 of records.db. Times are RFC 3339 in UTC with milliseconds, so they sort as text.

CREATE TABLE runs (
  run TEXT PRIMARY KEY,
  name TEXT NOT NULL,
  feature TEXT NOT NULL,
  asked TEXT NOT NULL,
  asked_by TEXT NOT NULL,
  -- The folder that holds the run's policy file.
  project TEXT,
  routine TEXT,
  state TEXT NOT NULL,
  summary TEXT NOT NULL DEFAULT '',
  -- The cost of the model calls that hb made.
  cost_usd REAL NOT NULL DEFAULT 0,
  -- `Versions`, as JSON.
  versions TEXT NOT NULL DEFAULT '{}',
  -- `Plan`, as JSON.
  plan TEXT NOT NULL DEFAULT '{}',
  started TEXT NOT NULL,
  ended TEXT
) STRICT;

CREATE INDEX runs_by_time ON runs (started);
CREATE INDEX runs_by_task ON runs (asked, started);

CREATE TABLE steps (
  run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
  step INTEGER NOT NULL,
  action TEXT NOT NULL,
  target TEXT,
  -- A JSON object.
  arguments TEXT NOT NULL,
  -- Null until the step ends.
  status TEXT,
  error TEXT,
  before TEXT,
  after TEXT,
  started TEXT NOT NULL,
  -- Why the model or the routine made the step.
  reason TEXT,
  -- A JSON object: the step as a routine would replay it, or why it cannot be replayed.
  replay TEXT,
  PRIMARY KEY (run, step)
) STRICT;

CREATE TABLE holds (
  run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
  id TEXT NOT NULL,
  step INTEGER NOT NULL,
  kind TEXT NOT NULL,
  method TEXT NOT NULL,
  url TEXT NOT NULL,
  sha256 TEXT NOT NULL,
  screenshot TEXT,
  outcome TEXT,
  PRIMARY KEY (run, id)
) STRICT;

CREATE TABLE handovers (
  run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
  id TEXT NOT NULL,
  reason TEXT NOT NULL,
  asked TEXT NOT NULL,
  -- Null unless the user took over.
  started TEXT,
  ended TEXT,
  outcome TEXT,
  PRIMARY KEY (run, id)
) STRICT;

CREATE TABLE files (
  run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
  -- Relative to the run's folder.
  path TEXT NOT NULL,
  size INTEGER NOT NULL,
  sha256 TEXT NOT NULL,
  -- Null while the run is open or is exempt from expiry.
  expires TEXT,
  -- For a screenshot: whether the page may have asked for a login or a payment.
  login INTEGER,
  PRIMARY KEY (run, path)
) STRICT;

CREATE TABLE consents (
  feature TEXT NOT NULL,
  version INTEGER NOT NULL,
  agreed INTEGER NOT NULL,
  person TEXT NOT NULL,
  machine TEXT NOT NULL,
  time TEXT NOT NULL
) STRICT;

CREATE TABLE policies (
  path BLOB PRIMARY KEY,
  content BLOB NOT NULL,
  person TEXT NOT NULL,
  time TEXT NOT NULL
) STRICT;

-- The source text that the user last approved for each adapter name.
CREATE TABLE adapters (
  name TEXT PRIMARY KEY,
  sha256 TEXT NOT NULL,
  content TEXT NOT NULL,
  person TEXT NOT NULL,
  time TEXT NOT NULL
) STRICT;

-- Grants are deleted together with the adapter's approval.
CREATE TABLE grants (
  adapter TEXT NOT NULL REFERENCES adapters ON DELETE CASCADE,
  -- `host`, `account`, or an HTTP method.
  kind TEXT NOT NULL,
  target TEXT NOT NULL,
  person TEXT NOT NULL,
  time TEXT NOT NULL,
  PRIMARY KEY (adapter, kind, target)
) STRICT;

-- Adapter runs whose result no client has received, because the client was told `held` or disconnected.
CREATE TABLE untold (
  run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
  -- The command's fingerprint, by which a repeated command finds the run.
  call TEXT NOT NULL
) STRICT;

CREATE TABLE schedules (
  routine TEXT PRIMARY KEY,
  -- `Terms`, as JSON: what the user approved.
  terms TEXT NOT NULL,
  person TEXT NOT NULL,
  approved TEXT NOT NULL,
  -- Advanced before the run starts, so that no occurrence runs twice.
  due TEXT NOT NULL,
  -- Why the schedule is paused, if it is.
  paused TEXT,
  last_run TEXT,
  -- The latest occurrence that started no run, and why.
  skipped TEXT
) STRICT;
