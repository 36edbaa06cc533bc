//! Decides a run's exit status, and tells the user what the status alone does not.

use hb_guest::limits::LimitsHit;
use hb_guest::message::Exit;
use indicatif::BinaryBytes;

use crate::backend::{Backend, Removed};
use crate::downloads::OutFolder;
use crate::failure::Failure;
use crate::session::SessionEnd;
use crate::spec::Limits;

/// The status of a process that SIGKILL ended.
const KILLED_STATUS: u8 = 137;

pub(super) fn conclude<B: Backend>(
    end: SessionEnd,
    Removed { stderr, mut limits_hit }: Removed,
    limits: &Limits,
    out: Option<&OutFolder>,
) -> Result<u8, Failure> {
    let (result, exit) = match end {
        SessionEnd::Finished { result, exit } => (result, exit),
        SessionEnd::LinkLost { .. } if limits_hit.memory => (Ok(KILLED_STATUS), None),
        SessionEnd::LinkLost { workload_started } => {
            let stderr = String::from_utf8_lossy(&stderr).trim().replace('\n', "; ");
            let reason = if stderr.is_empty() { "it gave no reason" } else { &stderr };
            return Err(if workload_started {
                let cause = format!("the sandbox ended while the program ran: {reason}");
                Failure::new(cause, "check whether something killed it")
            } else {
                let cause = "the sandbox could not be set up, so the program was not started";
                Failure::new(format!("{cause}: {reason}"), B::help_for(reason))
            });
        }
    };
    if let Some(Exit { limits_hit: seen_by_guest, .. }) = &exit {
        limits_hit.memory |= seen_by_guest.memory;
        limits_hit.pids |= seen_by_guest.pids;
        limits_hit.scratch.clone_from(&seen_by_guest.scratch);
    }
    report_limits(limits, &limits_hit, result.as_ref().ok().copied());
    if let Some(exit) = exit {
        report_exit(&exit, &limits_hit, out);
    }
    result
}

fn report_limits(limits: &Limits, hit: &LimitsHit, status: Option<u8>) {
    let report = |cause: String, flag: &str| {
        tracing::error!("{}", Failure::new(cause, &format!("raise {flag} if it needs more")));
    };
    if hit.memory {
        let limit = limits.memory_bytes.value().map_or("memory ran out".into(), |bytes| {
            format!("the sandbox reached its memory limit of {}", BinaryBytes(bytes))
        });
        let killed = if status == Some(KILLED_STATUS) { "the program" } else { "a process" };
        report(format!("{limit}, and {killed} was killed"), "--memory");
    }
    if let Some(pids) = limits.pids.value().filter(|_| hit.pids) {
        report(format!("the sandbox reached its limit of {pids} processes and threads"), "--pids");
    }
    if let Some(folder) = &hit.scratch {
        let size = BinaryBytes(limits.scratch_bytes);
        report(format!("{folder:.20} reached its scratch limit of {size}"), "--scratch");
    }
}

fn report_exit(exit: &Exit, hit: &LimitsHit, out: Option<&OutFolder>) {
    if exit.has_downloads && out.is_none() {
        tracing::warn!("the files in /downloads were discarded. To keep them, give --out DIR");
    } else if exit.has_downloads && hit.memory {
        // The kernel kills without warning, so the guest could not see which files were open.
        tracing::error!("if the killed process was writing a download, that file is incomplete");
    }
    if !exit.had_low_ports && exit.status != 0 {
        tracing::warn!(
            "on this machine, a program that ignores the proxy variables finds no network. \
             `hb-supervisor doctor` says why"
        );
    }
}
