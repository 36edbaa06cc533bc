//! The audit log. A request's line is written before anything is dialled for it.

mod chain;
pub(crate) mod expiry;
pub(crate) mod files;
mod log;
pub(crate) mod read;
pub(crate) mod suggest;
pub(crate) mod verify;

use std::fs::File;
use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use hb_control::{Outcome, Scope};
use hb_policy::{Basis, Cleared, Keep, Verdict, mask_url};
use jiff::Timestamp;
use serde::Serialize;

use self::chain::Link;
use self::log::Log;
pub(crate) use self::log::Rotation;
use crate::error::Error;
use crate::hold::Approver;
use crate::metrics::Metrics;
use crate::refusal::{Code, Refusal};

/// With the bound on a masked URL, these bound a line.
const MAX_METHOD_CHARACTERS: usize = 32;
const MAX_ADDRESSES: usize = 32;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct Audit {
    log: Log,
    run: String,
    requests: AtomicU64,
    metrics: Arc<Metrics>,
    /// Whether a person is using the client by hand, and may be logging in.
    in_handover: AtomicBool,
    /// How much of a URL is kept at other times.
    keep: Keep,
}

/// What is known of a request so far. If it is dropped unwritten, the client left.
#[derive(Debug)]
pub(crate) struct Record {
    audit: Arc<Audit>,
    number: u64,
    written: bool,
    method: Option<String>,
    /// Masked.
    url: Option<String>,
    /// Whether it began while a person was using the client by hand.
    pub(crate) is_in_handover: bool,
    /// Whether an outcome is owed for it once it is forwarded.
    pub(crate) writes: bool,
    pub(crate) verdict: Verdict,
    pub(crate) basis: Option<Basis>,
    pub(crate) addresses: Vec<IpAddr>,
    /// The names of the headers that the proxy adds.
    pub(crate) secrets: Vec<String>,
    pub(crate) first_visit: Option<Box<Asked>>,
    pub(crate) write: Option<Box<Asked>>,
}

/// A question to the person. One that an earlier answer settled has no `hold`.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Asked {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) hold: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<u64>,
    /// An HMAC of the whole request. A plain hash would let a password in it be guessed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) digest: Option<String>,
    #[serde(skip)]
    pub(crate) digest_key: Option<String>,
    pub(crate) allow: Option<bool>,
    pub(crate) scope: Option<Scope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<Approver>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) at: Option<Timestamp>,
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
    time: Timestamp,
    run: &'a str,
    request: u64,
    method: Option<&'a str>,
    url: Option<&'a str>,
    #[serde(flatten)]
    event: Event<'a>,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
enum Event<'a> {
    Request {
        writes: bool,
        verdict: &'static str,
        action: &'static str,
        reason: Option<&'static str>,
        rule: Option<String>,
        addresses: &'a [IpAddr],
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        secrets: &'a [String],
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
    pub(crate) fn open(
        path: &Path,
        rotation: Rotation,
        keep: Keep,
        run: &str,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<Self>, Error> {
        let log = Log::open(path, rotation).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Error::system(
                format!("another process is writing the audit log {}", path.display()),
                "stop it, or give this one its own --audit file or --state folder",
            ),
            _ => Error::file("open the audit log", path, error, "--audit"),
        })?;
        Ok(Arc::new(Self {
            log,
            run: run.into(),
            requests: AtomicU64::new(0),
            metrics,
            in_handover: false.into(),
            keep,
        }))
    }

    pub(crate) fn set_handover(&self, on: bool) {
        self.in_handover.store(on, Ordering::SeqCst);
    }

    pub(crate) fn begin(self: &Arc<Self>) -> Record {
        Record {
            audit: self.clone(),
            number: self.requests.fetch_add(1, Ordering::Relaxed) + 1,
            written: false,
            method: None,
            url: None,
            is_in_handover: self.in_handover.load(Ordering::SeqCst),
            writes: false,
            verdict: Verdict::Deny,
            basis: None,
            addresses: Vec::new(),
            secrets: Vec::new(),
            first_visit: None,
            write: None,
        }
    }

    /// The last line. Whoever keeps its hash elsewhere can later tell that no line up to it is gone.
    pub(crate) fn head(&self) -> Link {
        self.log.head()
    }

    /// Whether the latest line could not be written.
    pub(crate) fn is_failing(&self) -> bool {
        self.log.is_failing()
    }

    /// While the log is failing, tries it again and again, so that it recovers with no request. It never ends.
    pub(crate) async fn retry_while_failing(&self) {
        loop {
            tokio::time::sleep(RETRY_INTERVAL).await;
            if self.log.is_failing() && self.log.resume().is_ok() {
                tracing::info!("the audit log can be written again");
            }
        }
    }
}

impl Record {
    pub(crate) fn set_method(&mut self, method: &str) {
        self.method = Some(format!("{method:.MAX_METHOD_CHARACTERS$}"));
    }

    /// Keeps `url` as far as a log may, and gives that.
    pub(crate) fn set_url(&mut self, url: &str) -> &str {
        let keep = if self.is_in_handover { Keep::Origin } else { self.audit.keep };
        self.url.insert(mask_url(url, keep))
    }

    pub(crate) fn judged(&mut self, cleared: &Cleared) {
        self.verdict = if cleared.must_hold() { Verdict::Hold } else { Verdict::Allow };
        self.basis = cleared.basis().cloned();
    }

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
    pub(crate) async fn forwarding(mut self) -> Result<Receipt, Refusal> {
        let answered = self.write.is_some();
        let file = self.write_line("forwarded", None).map_err(unwritable)?;
        let outcome = self.writes.then_some(Outcome::NotSent);
        let mut receipt = Receipt { record: self, outcome, status: None, reason: None };
        if answered {
            let synced = tokio::task::spawn_blocking(move || log::sync(&file)).await;
            if let Err(error) = synced.unwrap_or_else(|error| Err(error.into())) {
                receipt.reason = Some(Code::Overloaded);
                return Err(unwritable(error));
            }
        }
        Ok(receipt)
    }

    fn write_line(&mut self, action: &'static str, reason: Option<Code>) -> io::Result<Arc<File>> {
        self.written = true;
        let (verdict, reason) = (self.verdict.code(), reason.map(Code::name));
        self.audit.metrics.count_request(verdict, action, reason);
        // An outcome is still written then, since its request is in the log.
        self.audit.log.require_room()?;
        self.append(Event::Request {
            writes: self.writes,
            verdict,
            action,
            reason,
            rule: self.basis.as_ref().map(Basis::to_string),
            addresses: self.addresses.get(..MAX_ADDRESSES).unwrap_or(&self.addresses),
            secrets: &self.secrets,
            first_visit: self.first_visit.as_deref(),
            write: self.write.as_deref(),
        })
    }

    fn append(&self, event: Event<'_>) -> io::Result<Arc<File>> {
        let line = Line {
            time: Timestamp::now(),
            run: &self.audit.run,
            request: self.number,
            method: self.method.as_deref(),
            url: self.url.as_deref(),
            event,
        };
        self.audit.log.append(&line, self.writes)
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
            self.record.audit.metrics.count_outcome(self.outcome, reason);
            let event = Event::Outcome { outcome: self.outcome, status: self.status, reason };
            complain(self.record.append(event));
        }
    }
}

fn complain(written: io::Result<Arc<File>>) {
    // Once is enough for a flood of them.
    static HAS_COMPLAINED: AtomicBool = AtomicBool::new(false);
    let has_complained = HAS_COMPLAINED.swap(written.is_err(), Ordering::Relaxed);
    if let Some(error) = written.err().filter(|_| !has_complained) {
        tracing::error!("a line is missing from the audit log, which cannot be written: {error}");
    }
}

fn unwritable(error: io::Error) -> Refusal {
    let next = match error.kind() {
        io::ErrorKind::QuotaExceeded if error.raw_os_error().is_none() => {
            "Ask the person to start a new run, with a larger --audit-max-bytes or with --audit-keep."
        }
        _ => {
            "Ask the person to free disk space, mend its folder or choose another --audit file, then try again."
        }
    };
    Refusal::new(
        Code::Overloaded,
        format!("The audit log cannot be written ({error}), so nothing was sent."),
        next,
    )
}
