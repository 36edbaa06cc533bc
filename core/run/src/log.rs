//! The daemon's log. It is bounded, its lines expire, and a failure to write it is never a panic.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use hb_api::clip;
use hb_policy::Keep;
use hb_store::lock;
use hb_store::mask::mask_text;
use hb_store::records::RecordsError;
use jiff::Timestamp;

/// Past this, only the newer half is kept.
const MAX_BYTES: usize = 1 << 20;
const MAX_LINE_CHARS: usize = 2000;

static LOG: Mutex<Option<Log>> = Mutex::new(None);

struct Log {
    path: PathBuf,
    /// A lasting failure comes up at each retry, and is logged only once.
    last_message: String,
}

pub fn open(path: PathBuf) {
    let _ = keep_bounded(&path);
    *lock(&LOG) = Some(Log { path, last_message: String::new() });
}

pub fn write(message: impl Display) {
    let message = clip(&mask_text(&message.to_string(), Keep::Names), MAX_LINE_CHARS);
    if let Some(log) = lock(&LOG).as_mut().filter(|log| log.last_message != message) {
        let line = format!("{}: {message}\n", Timestamp::now());
        let file = File::options().create(true).append(true).mode(0o600).open(&log.path);
        if file.and_then(|mut file| file.write_all(line.as_bytes())).is_ok() {
            log.last_message = message;
        }
        let _ = keep_bounded(&log.path);
    }
}

/// Logs a failure to record something that has happened already, and so cannot be refused.
pub fn if_unrecorded<T>(result: Result<T, RecordsError>) -> Option<T> {
    result.inspect_err(|error| write(format_args!("cannot keep a record: {error}"))).ok()
}

/// Removes the lines from before `oldest`. A line with no time, such as a panic's, expires with the next one.
pub fn expire(oldest: Timestamp) -> io::Result<()> {
    let log = lock(&LOG);
    let Some(Log { path, .. }) = log.as_ref().filter(|log| log.path.exists()) else {
        return Ok(());
    };
    let is_all_old =
        Timestamp::try_from(path.metadata()?.modified()?).is_ok_and(|time| time < oldest);
    let is_old = |line: &[u8]| {
        let line = String::from_utf8_lossy(line);
        let time = line.split(": ").next().and_then(|time| time.parse::<Timestamp>().ok());
        is_all_old || time.is_some_and(|time| time < oldest)
    };
    drop_through(path, |line, _| is_old(line))
}

fn keep_bounded(path: &Path) -> io::Result<()> {
    if path.metadata()?.len() <= MAX_BYTES as u64 {
        return Ok(());
    }
    drop_through(path, |line, bytes_after| line.len() + bytes_after > MAX_BYTES / 2)
}

/// Removes the last line that `is_unwanted`, and all before it.
///
/// The file is rewritten in place, because it is also the daemon's stderr.
fn drop_through(path: &Path, is_unwanted: impl Fn(&[u8], usize) -> bool) -> io::Result<()> {
    let bytes = fs::read(path)?;
    let mut kept = 0;
    for line in bytes.split_inclusive(|byte| *byte == b'\n').rev() {
        if is_unwanted(line, kept) {
            return fs::write(path, bytes.get(bytes.len() - kept..).unwrap_or_default());
        }
        kept += line.len();
    }
    Ok(())
}
