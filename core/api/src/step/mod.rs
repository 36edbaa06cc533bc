//! The reply to one step of a run, and the holds that it reports.
