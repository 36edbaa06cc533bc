//! The ways in which an origin fails, and what each means for a read and for a write.

use std::error::Error;
use std::io;

use hb_policy::Authority;

use crate::body::Cut;
use crate::refusal::{Code, Refusal};

const RETRY: &str = "Check that the site is up, then try again.";

#[derive(Debug)]
pub(crate) enum Failure {
    /// No connection came about.
    Unreachable(io::Error),
    /// The parent proxy gave no tunnel: the cause, and the next step.
    Parent(String, String),
    /// The origin's TLS was not accepted.
    Tls(io::Error),
    /// The client's body broke off before any of it was passed on.
    Incomplete(Cut),
    /// The connection ended before it took the request.
    Unsent(hyper::Error),
    /// The origin says that it has not acted on the request.
    Declined(hyper::Error),
    /// The connection failed after the request was handed over.
    Broken(hyper::Error),
    /// No reply began in time.
    Silent,
    /// The reply switches protocols, or has a transfer coding, in a way that was not asked for.
    NotPlainHttp,
}

impl Failure {
    /// Whether some of the request may have reached the origin.
    pub(crate) fn may_have_left(&self) -> bool {
        matches!(self, Self::Declined(_) | Self::Broken(_) | Self::Silent | Self::NotPlainHttp)
    }

    /// `write` is the method of a write.
    pub(crate) fn refusal(self, site: &Authority, write: Option<&str>) -> Refusal {
        let (fault, next) = self.explain(site);
        match (&self, write) {
            (Self::Tls(_), _) => Refusal::new(Code::UpstreamTls, fault, next),
            (_, Some(method)) if self.may_have_left() => Refusal::new(
                Code::OutcomeUnknown,
                format!("{fault} The {method} was sent once, and may have taken effect."),
                "Check on the site before you send it again.",
            ),
            (_, Some(method)) => {
                Refusal::new(Code::NotSent, format!("{fault} The {method} was not sent."), next)
            }
            (Self::Silent, None) => Refusal::new(Code::UpstreamTimeout, fault, next),
            (Self::Unreachable(error), None) if error.kind() == io::ErrorKind::TimedOut => {
                Refusal::new(Code::UpstreamTimeout, fault, next)
            }
            (_, None) => Refusal::new(Code::UpstreamFailed, fault, next),
        }
    }

    /// The same failure, met on the way to the parent.
    pub(super) fn at_parent(self, parent: &Authority) -> Self {
        let next =
            "Ask the person to check [parent], and to give --upstream-ca if it has a private CA.";
        Self::Parent(format!("The parent proxy failed: {}", self.explain(parent).0), next.into())
    }

    fn explain(&self, site: &Authority) -> (String, String) {
        let fault = match self {
            Self::Parent(cause, next) => return (cause.clone(), next.clone()),
            Self::Tls(error) => {
                let cause = format!("TLS to {site} failed, and nothing was sent: {error}.");
                let next = tls_help(&cause).into();
                return (cause, next);
            }
            Self::Incomplete(cut) => {
                return (format!("The request's body broke off: {cut}."), "Send it again.".into());
            }
            Self::Unreachable(error) => format!("{site} cannot be reached: {error}."),
            Self::Unsent(error) | Self::Declined(error) | Self::Broken(error) => {
                let detail =
                    error.source().map(|source| format!(" ({source})")).unwrap_or_default();
                format!("{site} gave no reply: {error}{detail}.")
            }
            Self::Silent => format!("{site} did not reply in time."),
            Self::NotPlainHttp => {
                format!("{site} replied with something other than what was asked for.")
            }
        };
        (fault, RETRY.into())
    }
}

fn tls_help(cause: &str) -> &'static str {
    if cause.contains("CaUsedAsEndEntity") {
        "The site serves a CA certificate as its own. Make its certificate with \
         basicConstraints=CA:FALSE, and give it or its issuer to --upstream-ca."
    } else {
        "If the site has a private CA, start hb with --upstream-ca FILE. Otherwise do without the site."
    }
}
