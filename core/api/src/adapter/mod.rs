//! The reply to a run of a site adapter.
