//! The ways in which an origin fails, and what each means for a read and for a write.

use std::error::Error;
use std::io;

use hb_policy::Request;

use crate::refusal::{Code, Refusal};

#[derive(Debug)]
pub(crate) enum Failure {
    /// No connection came about, so nothing was sent.
    Unreachable(io::Error),
    /// The origin's TLS was not accepted, so nothing was sent.
    Tls(io::Error),
    /// The connection failed after the request was handed over.
    Broken(hyper::Error),
    /// No reply began in time.
    Silent,
    /// The reply switches protocols, or has a transfer coding that was not asked for.
    NotPlainHttp,
}

impl Failure {
    pub(crate) fn refusal(self, request: &Request, is_write: bool) -> Refusal {
        const RETRY: &str = "Check that the site is up, then try again.";
        let site = request.target().authority();
        let fault = match &self {
            Self::Tls(error) => {
                let cause = format!("TLS to {site} failed, and nothing was sent: {error}.");
                return Refusal::new(Code::UpstreamTls, &cause, tls_help(&cause));
            }
            Self::Unreachable(error) => format!("{site} cannot be reached: {error}."),
            Self::Broken(error) => {
                let detail =
                    error.source().map(|source| format!(" ({source})")).unwrap_or_default();
                format!("{site} gave no reply: {error}{detail}.")
            }
            Self::Silent => format!("{site} did not reply in time."),
            Self::NotPlainHttp => format!("{site} replied with something other than plain HTTP."),
        };
        let method = request.method();
        match (self, is_write) {
            (Self::Unreachable(_), true) => {
                Refusal::new(Code::NotSent, format!("{fault} The {method} was not sent."), RETRY)
            }
            (_, true) => Refusal::new(
                Code::OutcomeUnknown,
                format!("{fault} The {method} was sent once, and may have taken effect."),
                "Check on the site before you send it again.",
            ),
            (Self::Silent, false) => Refusal::new(Code::UpstreamTimeout, fault, RETRY),
            (Self::Unreachable(error), false) if error.kind() == io::ErrorKind::TimedOut => {
                Refusal::new(Code::UpstreamTimeout, fault, RETRY)
            }
            (_, false) => Refusal::new(Code::UpstreamFailed, fault, RETRY),
        }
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
