//! Tells the user of refusals, on stderr.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Mutex;

use hb_policy::Reason;

use crate::lock;
use crate::refusal::Code;

const MAX_REMEMBERED_CAUSES: usize = 1024;

/// Reports each cause once, but every write that failed.
#[derive(Default)]
pub(crate) struct Reporter {
    reported: Mutex<HashSet<String>>,
}

impl Reporter {
    /// `addresses` are what the host resolved to, if that is known.
    pub(crate) fn report(&self, code: Code, cause: &str, next: &str, addresses: &[IpAddr]) {
        match code {
            // The user denied it, and so knows already.
            Code::Denied => {}
            Code::GitProbe => {}
            // A page may send these without end. Approvers get an event for each.
            Code::Withheld => {}
            Code::NotSent | Code::OutcomeUnknown => {
                tracing::error!("{}: {cause} {next}", code.name())
            }
            _ if !self.is_new(cause) => {}
            // The client is not told what a host resolves to, but the user needs the address to open it.
            Code::Policy(Reason::PrivateAddress) if !addresses.is_empty() => {
                tracing::warn!("{}: {cause} It resolves to {addresses:?}. {next}", code.name());
            }
            _ => tracing::warn!("{}: {cause} {next}", code.name()),
        }
    }

    fn is_new(&self, cause: &str) -> bool {
        let mut reported = lock(&self.reported);
        if reported.len() >= MAX_REMEMBERED_CAUSES {
            reported.clear();
        }
        reported.insert(cause.into())
    }
}
