-- What version 3 adds.

-- Why a step was made, in the model's words or the routine's.
ALTER TABLE steps ADD COLUMN reason TEXT;
-- A JSON object: the step as a routine would repeat it, or why none can.
ALTER TABLE steps ADD COLUMN replay TEXT;

CREATE TABLE schedules (
  routine TEXT PRIMARY KEY,
  -- A JSON object: what the person has approved.
  terms TEXT NOT NULL,
  person TEXT NOT NULL,
  approved TEXT NOT NULL,
  -- It moves on before the run starts, so no time fires twice.
  due TEXT NOT NULL,
  -- Why it does not fire.
  paused TEXT,
  last_run TEXT,
  -- The latest time that passed with no run, and why.
  skipped TEXT
) STRICT;
