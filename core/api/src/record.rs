//! What the records say about a run.
