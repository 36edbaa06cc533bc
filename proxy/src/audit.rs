//! The audit log. A request's line is written before anything is dialled for it.

use std::fs::TryLockError;
use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hb_control::{Outcome, Scope};
use hb_policy::{Basis, Verdict};
use jiff::Timestamp;
use serde::Serialize;

use crate::error::Error;
use crate::journal::Journal;
use crate::refusal::{Code, Refusal};

/// The version of the format.
const VERSION: u32 = 1;

#[derive(Debug)]
pub(crate) struct Audit {
    journal: Journal,
    run: String,
    requests: AtomicU64,
}

/// What is known of a request so far. If it is dropped unwritten, the client left.
#[derive(Debug)]
pub(crate) struct Record {
    audit: Arc<Audit>,
    number: u64,
    written: bool,
    pub(crate) method: Option<String>,
    /// Masked.
    pub(crate) url: Option<String>,
    pub(crate) verdict: Verdict,
    pub(crate) basis: Option<Basis>,
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) first_visit: Option<Asked>,
    pub(crate) write: Option<Asked>,
}

/// A question to the person. One that an earlier answer settled has no `hold`.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Asked {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) hold: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sha256: Option<String>,
    pub(crate) allow: Option<bool>,
    pub(crate) scope: Option<Scope>,
}

/// Proof that a request's line is in the log. Dropping it adds the outcome, if there is one.
#[derive(Debug)]
#[must_use]
pub(crate) struct Receipt {
    record: Record,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) status: Option<u16>,
    pub(crate) reason: Option<Code>,
}

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    time: Timestamp,
    run: &'a str,
    request: u64,
    #[serde(flatten)]
    event: Event<'a>,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
enum Event<'a> {
    Request {
        method: Option<&'a str>,
        url: Option<&'a str>,
        verdict: &'static str,
        action: &'static str,
        reason: Option<&'static str>,
        rule: Option<String>,
        addresses: &'a [IpAddr],
        #[serde(skip_serializing_if = "Option::is_none")]
        first_visit: Option<&'a Asked>,
        #[serde(skip_serializing_if = "Option::is_none")]
        write: Option<&'a Asked>,
    },
    Outcome {
        outcome: Option<Outcome>,
        status: Option<u16>,
        reason: Option<&'static str>,
    },
}

impl Audit {
    pub(crate) fn open(path: &Path, run: &str) -> Result<Arc<Self>, Error> {
        let failed = |error| Error::file("open the audit log", path, error, "--audit");
        let journal = Journal::open(path).map_err(failed)?;
        // A terminal or a pipe may well take the lines of several runs.
        let locked = if path.is_file() { journal.file().try_lock() } else { Ok(()) };
        locked.map_err(|error| match error {
            TryLockError::Error(error) => failed(error),
            TryLockError::WouldBlock => Error::system(
                format!("another process is writing the audit log {}", path.display()),
                "stop it, or give this one its own --audit file or --state folder",
            ),
        })?;
        Ok(Arc::new(Self { journal, run: run.into(), requests: AtomicU64::new(0) }))
    }

    pub(crate) fn begin(self: &Arc<Self>) -> Record {
        Record {
            audit: self.clone(),
            number: self.requests.fetch_add(1, Ordering::Relaxed) + 1,
            written: false,
            method: None,
            url: None,
            verdict: Verdict::Deny,
            basis: None,
            addresses: Vec::new(),
            first_visit: None,
            write: None,
        }
    }
}

impl Record {
    /// Writes the line of a request that stops here.
    pub(crate) fn refused(&mut self, refusal: &Refusal) {
        if let Code::Policy(_) = refusal.code {
            self.verdict = Verdict::Deny;
            self.basis = refusal.basis.clone();
        }
        if !self.written {
            complain(self.write_line("refused", Some(refusal.code)));
        }
    }

    /// Writes the line of a request that is about to go out. An answered write's reaches the disk.
    pub(crate) async fn forwarding(mut self, is_write: bool) -> Result<Receipt, Refusal> {
        self.write_line("forwarded", None).map_err(unwritable)?;
        let outcome = is_write.then_some(Outcome::NotSent);
        let receipt = Receipt { record: self, outcome, status: None, reason: None };
        if receipt.record.write.is_some() {
            let audit = receipt.record.audit.clone();
            let synced = tokio::task::spawn_blocking(move || audit.journal.sync()).await;
            synced.unwrap_or_else(|error| Err(error.into())).map_err(unwritable)?;
        }
        Ok(receipt)
    }

    fn write_line(&mut self, action: &'static str, reason: Option<Code>) -> io::Result<()> {
        self.written = true;
        self.append(Event::Request {
            method: self.method.as_deref(),
            url: self.url.as_deref(),
            verdict: self.verdict.code(),
            action,
            reason: reason.map(Code::name),
            rule: self.basis.as_ref().map(Basis::to_string),
            addresses: &self.addresses,
            first_visit: self.first_visit.as_ref(),
            write: self.write.as_ref(),
        })
    }

    fn append(&self, event: Event<'_>) -> io::Result<()> {
        let (time, run) = (Timestamp::now(), self.audit.run.as_str());
        self.audit.journal.append(&Line {
            version: VERSION,
            time,
            run,
            request: self.number,
            event,
        })
    }
}

impl Receipt {
    /// The method and the masked URL.
    pub(crate) fn request(&self) -> String {
        let Record { method, url, .. } = &self.record;
        format!(
            "{:.20} {:.200}",
            method.as_deref().unwrap_or_default(),
            url.as_deref().unwrap_or_default()
        )
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if !self.written {
            complain(self.write_line("withdrawn", None));
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if self.outcome.is_some() || self.reason.is_some() {
            let reason = self.reason.map(Code::name);
            let event = Event::Outcome { outcome: self.outcome, status: self.status, reason };
            complain(self.record.append(event));
        }
    }
}

fn complain(written: io::Result<()>) {
    if let Err(error) = written {
        tracing::error!("a line is missing from the audit log, which cannot be written: {error}");
    }
}

fn unwritable(error: io::Error) -> Refusal {
    Refusal::new(
        Code::Overloaded,
        format!("The audit log cannot be written ({error}), so nothing was sent."),
        "Ask the person to free disk space or choose another --audit file, then try again.",
    )
}
