-- Version 1. Times are RFC 3339 in UTC, to the millisecond, so they sort as text.

CREATE TABLE runs (
  run TEXT PRIMARY KEY,
  name TEXT NOT NULL,
  feature TEXT NOT NULL,
  asked TEXT NOT NULL,
  asked_by TEXT NOT NULL,
  -- The folder of its policy.
  project TEXT,
  routine TEXT,
  state TEXT NOT NULL,
  summary TEXT NOT NULL DEFAULT '',
  -- Of model calls that hb made.
  cost_usd REAL NOT NULL DEFAULT 0,
  -- A JSON object.
  versions TEXT NOT NULL DEFAULT '{}',
  -- A JSON object: `sites`, `apps`, and in `unasked` the sites that may be changed with no question.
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
  -- Null until it has ended.
  status TEXT,
  error TEXT,
  before TEXT,
  after TEXT,
  started TEXT NOT NULL,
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
  -- Null unless the person took over.
  started TEXT,
  ended TEXT,
  outcome TEXT,
  PRIMARY KEY (run, id)
) STRICT;

CREATE TABLE files (
  run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
  -- Below the run's folder.
  path TEXT NOT NULL,
  size INTEGER NOT NULL,
  sha256 TEXT NOT NULL,
  -- Null while the run lasts, and for as long as it is one that stays.
  expires TEXT,
  -- For a picture, whether its page may have asked for a login or a payment.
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
