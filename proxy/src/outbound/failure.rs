//! The ways in which an origin fails, and what each means for a read and for a write.

use std::error::Error;
use std::io;

use hb_policy::Authority;

use super::trust;
use crate::http::body::BodyError;
use crate::refusal::{Code, Refusal};

const RETRY: &str = "Check that the site is up, then try again.";

#[derive(Debug)]
pub(super) enum Failure {
    /// Admission withdrew the clearance.
    Refused(Refusal),
    /// No connection could be made.
    Unreachable(io::Error),
    /// The parent proxy gave no tunnel: the cause, and the next step.
    Parent(String, String),
    /// The origin's TLS was not accepted.
    Tls(rustls::Error),
    /// The origin left out a certificate of its chain, and fetching that failed for this reason.
    NoIssuer(String),
    /// The origin asked for a client certificate, and then the connection failed like this.
    WantsCertificate(Box<Self>),
    /// The client's body broke off before any of it was passed on.
    Incomplete(BodyError),
    /// The connection ended before it took the request.
    Unsent(hyper::Error),
    /// The origin says that it has not acted on the request.
    Declined(hyper::Error),
    /// The connection failed after the request was handed over.
    Broken(hyper::Error),
    /// No reply began in time.
    NoReply,
    /// The reply switches protocols, or has a transfer coding, in a way that was not asked for.
    NotPlainHttp,
    /// The reply cannot be searched for the secret that the request carried, for this reason.
    Unsearchable(String),
}

impl Failure {
    /// Whether some of the request may have reached the origin.
    pub(super) fn may_have_left(&self) -> bool {
        match self {
            Self::WantsCertificate(failure) => failure.may_have_left(),
            _ => matches!(
                self,
                Self::Declined(_) | Self::Broken(_) | Self::NoReply | Self::NotPlainHttp
            ),
        }
    }

    /// Whether the origin has asked for HTTP/1.1, or has broken the rules of HTTP/2.
    pub(super) fn calls_for_http1(&self) -> bool {
        let (Self::Unsent(error) | Self::Broken(error)) = self else { return false };
        let cause = error.source().and_then(|source| source.downcast_ref::<h2::Error>());
        cause.is_some_and(|cause| match cause.reason() {
            Some(h2::Reason::HTTP_1_1_REQUIRED) => true,
            Some(
                h2::Reason::PROTOCOL_ERROR
                | h2::Reason::FRAME_SIZE_ERROR
                | h2::Reason::COMPRESSION_ERROR,
            ) => cause.is_library(),
            _ => false,
        })
    }

    /// `write` is the method, if the request is a write.
    pub(super) fn refusal(self, site: &Authority, write: Option<&str>) -> Refusal {
        let (cause, next) = self.explain(site);
        match (&self, write) {
            (Self::Refused(refusal), _) => refusal.clone(),
            (Self::Unsearchable(_), _) => Refusal::new(Code::UpstreamFailed, cause, next),
            (_, Some(method)) if self.may_have_left() => Refusal::outcome_unknown(&format!(
                "{cause} The {method} was sent once, and may have taken effect."
            )),
            (Self::Tls(_) | Self::NoIssuer(_) | Self::WantsCertificate(_), _) => {
                Refusal::new(Code::UpstreamTls, cause, next)
            }
            (_, Some(method)) => {
                Refusal::new(Code::NotSent, format!("{cause} The {method} was not sent."), next)
            }
            (Self::NoReply, None) => Refusal::new(Code::UpstreamTimeout, cause, next),
            (Self::Unreachable(error), None) if error.kind() == io::ErrorKind::TimedOut => {
                Refusal::new(Code::UpstreamTimeout, cause, next)
            }
            (_, None) => Refusal::new(Code::UpstreamFailed, cause, next),
        }
    }

    /// The same failure, if it happened on the way to the parent proxy.
    pub(super) fn at_parent(self, parent: &Authority) -> Self {
        let next =
            "Ask the user to check [parent], and to give --upstream-ca if it has a private CA.";
        Self::Parent(format!("The parent proxy failed: {}", self.explain(parent).0), next.into())
    }

    pub(super) fn explain(&self, site: &Authority) -> (String, String) {
        let cause = match self {
            Self::Refused(Refusal { cause, next, .. }) | Self::Parent(cause, next) => {
                return (cause.clone(), next.clone());
            }
            Self::Unsearchable(why) => {
                let cause = format!(
                    "{site} took the request, but hb cannot look for its secret in the reply, which {why}."
                );
                let next =
                    "Do not repeat a write. Ask the site for a reply that is not compressed.";
                return (cause, next.into());
            }
            Self::Tls(error) => {
                let (cause, next) = trust::explain(error);
                return (
                    format!("TLS to {site} failed, and nothing was sent: {cause}."),
                    next.into(),
                );
            }
            Self::NoIssuer(why) => {
                let cause = format!(
                    "TLS to {site} failed, and nothing was sent: the certificate of its issuer is missing or not trusted, \
                     and could not be fetched. {why}"
                );
                let next = "Ask the site's owner to serve the whole chain, or start hb with --upstream-ca and the issuer's certificate.";
                return (cause, next.into());
            }
            Self::WantsCertificate(_) => {
                let cause = format!(
                    "{site} asked for a client certificate, which hb does not have, and then gave no reply."
                );
                return (cause, trust::LEAVE_UNINSPECTED.into());
            }
            Self::Broken(error) if error.is_parse() => {
                let cause = format!("{site} sent a reply that hb cannot read as HTTP: {error}.");
                return (cause, "Check the port and the scheme, or tell the site's owner.".into());
            }
            Self::Incomplete(error) => {
                return (
                    format!("The request's body broke off: {error}."),
                    "Send it again.".into(),
                );
            }
            Self::Unreachable(error) => format!("{site} cannot be reached: {error}."),
            Self::Unsent(error) | Self::Declined(error) | Self::Broken(error) => {
                let detail =
                    error.source().map(|source| format!(" ({source})")).unwrap_or_default();
                format!("{site} gave no reply: {error}{detail}.")
            }
            Self::NoReply => format!("{site} did not reply in time."),
            Self::NotPlainHttp => {
                format!("{site} replied with something other than what was asked for.")
            }
        };
        (cause, RETRY.into())
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}
