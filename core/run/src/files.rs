//! The names of the files in a run's folder that other crates read.

use std::path::{Path, PathBuf};

pub const TRACE_FILE: &str = "trace.zip";

/// The audit log of the run that has this folder.
pub fn audit_log(folder: &Path) -> PathBuf {
    folder.join(hb_audit::FILE_NAME)
}
