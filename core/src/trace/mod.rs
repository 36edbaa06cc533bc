//! Traces in Playwright's format: those that hb makes of its own runs, and the viewers that open them.

mod archive;
pub(crate) mod viewers;

pub(crate) use self::archive::{FILE_NAME, record};
