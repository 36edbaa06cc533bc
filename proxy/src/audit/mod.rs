//! The proxy's side of the audit log: it numbers requests, and says when lines are lost.

pub(crate) mod expiry;
pub(crate) mod suggest;

use std::future::poll_fn;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use hb_audit::{
    Completion, Decision, Event, Header, Line, Link, PathCheck, PolicyEvent, PolicyInForce, Queued,
    Rotation, Unsynced, Writer,
};
use hb_policy::Keep;
use jiff::Timestamp;

use crate::error::Error;
use crate::refusal::{Code, Refusal};

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct AuditLog {
    writer: Writer,
    /// How much of a URL the log keeps.
    pub(crate) keep: Keep,
    request_count: AtomicU64,
    has_reported_loss: AtomicBool,
}

impl AuditLog {
    pub(crate) fn open(path: &Path, rotation: Rotation, keep: Keep) -> Result<Self, Error> {
        let writer = Writer::open(path, rotation).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Error::system(
                format!("another process is writing the audit log {}", path.display()),
                "stop it, or give this one its own --audit file or --state folder",
            ),
            _ => Error::file("open the audit log", path, error, "--audit"),
        })?;
        Ok(Self { writer, keep, request_count: 0.into(), has_reported_loss: false.into() })
    }

    /// Numbers a new request.
    pub(crate) fn next_header(&self, run: &str, client: Option<&str>) -> Header {
        let request = self.request_count.fetch_add(1, Relaxed) + 1;
        Header { run: run.into(), client: client.map(String::from), request, ..Header::default() }
    }

    pub(crate) fn write_request(
        &self,
        header: &mut Header,
        decision: &Decision,
    ) -> io::Result<Unsynced> {
        self.writer.write(self.queue_request(header, decision)?)
    }

    /// The same, but a write first lets other requests that are ready add their lines, to share the system calls.
    ///
    /// A write always gets an outcome, whose line takes this one along if the wait is cancelled.
    pub(crate) async fn write_request_with_others(
        &self,
        header: &mut Header,
        decision: &Decision,
    ) -> io::Result<Unsynced> {
        let line = self.queue_request(header, decision)?;
        // A read's line needs no check of the path, and waiting would cost it as much as it saves.
        if decision.writes {
            let_ready_tasks_run().await;
        }
        self.writer.write(line)
    }

    /// The quota does not apply, because the request is in the log already.
    pub(crate) fn write_outcome(
        &self,
        header: &mut Header,
        completion: Completion,
    ) -> io::Result<Unsynced> {
        let is_write = completion.outcome.is_some();
        self.writer.write(self.queue(header, Event::Outcome(completion), is_write)?)
    }

    /// A failure does not keep a policy from taking effect, since that may be a stricter one.
    pub(crate) fn write_policy(&self, event: PolicyEvent, policy: PolicyInForce) {
        self.report_if_lost(self.writer.append_policy(event, policy));
    }

    /// Tells the user of a line that could not be written, once for each series of failures.
    pub(crate) fn report_if_lost(&self, written: io::Result<Unsynced>) {
        let has_reported = self.has_reported_loss.swap(written.is_err(), Relaxed);
        if let Some(error) = written.err().filter(|_| !has_reported) {
            tracing::error!(
                "a line is missing from the audit log, which cannot be written: {error}"
            );
        }
    }

    /// The last line. Whoever keeps its hash elsewhere can later prove that no line up to it was removed.
    pub(crate) fn head(&self) -> Link {
        self.writer.head()
    }

    /// Whether the latest line could not be written.
    pub(crate) fn is_failing(&self) -> bool {
        self.writer.is_failing()
    }

    /// Lets a failing log, and so the health check, recover without waiting for a request. It never returns.
    pub(crate) async fn retry_while_failing(&self) {
        loop {
            tokio::time::sleep(RETRY_INTERVAL).await;
            if self.writer.is_failing() && self.writer.resume().is_ok() {
                tracing::info!("the audit log can be written again");
            }
        }
    }

    fn queue_request(&self, header: &mut Header, decision: &Decision) -> io::Result<Queued> {
        self.writer.check_quota()?;
        self.queue(header, Event::Request(decision), decision.writes)
    }

    fn queue(
        &self,
        header: &mut Header,
        event: Event<&Decision>,
        is_write: bool,
    ) -> io::Result<Queued> {
        header.time = Timestamp::now();
        let check = if is_write { PathCheck::Now } else { PathCheck::Periodic };
        self.writer.queue(&Line { header: &*header, event }, check)
    }
}

/// Unlike tokio's `yield_now`, this does not ask the kernel for more events first.
async fn let_ready_tasks_run() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// The refusal of a request whose line could not be written.
pub(crate) fn unwritable(error: io::Error) -> Refusal {
    let next = match error.kind() {
        io::ErrorKind::QuotaExceeded if error.raw_os_error().is_none() => {
            "Ask the user to start a new run, with a larger --audit-max-bytes or with --audit-keep."
        }
        _ => {
            "Ask the user to free disk space, repair its folder or choose another --audit file, then try again."
        }
    };
    let cause = format!("The audit log cannot be written ({error}), so nothing was sent.");
    Refusal::new(Code::Overloaded, cause, next)
}
