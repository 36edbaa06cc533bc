//! Traces in Playwright's format: those that hb makes of its own runs, and the viewers that open them.

mod archive;

pub(crate) use hb_store::legacy::viewers;

pub(crate) use self::archive::{FILE_NAME, record};
