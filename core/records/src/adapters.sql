-- What version 2 adds.

-- The content that the person last approved for each name.
CREATE TABLE adapters (
  name TEXT PRIMARY KEY,
  sha256 TEXT NOT NULL,
  content TEXT NOT NULL,
  person TEXT NOT NULL,
  time TEXT NOT NULL
) STRICT;

-- They go with the approval.
CREATE TABLE grants (
  adapter TEXT NOT NULL REFERENCES adapters ON DELETE CASCADE,
  -- `host`, `account`, or a method.
  kind TEXT NOT NULL,
  target TEXT NOT NULL,
  person TEXT NOT NULL,
  time TEXT NOT NULL,
  PRIMARY KEY (adapter, kind, target)
) STRICT;

-- The runs of adapters whose client was told `held` or has left, and whose result nobody has been given.
CREATE TABLE untold (
  run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
  -- A hash of the command, by which its repetition is known.
  call TEXT NOT NULL
) STRICT;
