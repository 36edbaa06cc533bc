//! Playwright tests.

mod patch;

pub(crate) use hb_store::legacy::screen::*;

pub(crate) use self::patch::Sources;
