//! Says why TLS to an origin failed, and what to do about it.

use rustls::{AlertDescription, CertificateError, Error};

use super::verifier::Untrusted;

pub(in crate::outbound) const LEAVE_UNINSPECTED: &str = "Ask the user to list the site as writable with inspect = false, so that the client does its own TLS.";

const GIVE_CA: &str = "If the site has a private CA, start hb with --upstream-ca FILE. Otherwise do without the site.";
const TELL_OWNER: &str = "Ask the site's owner for a new certificate, or do without the site.";

/// The cause, which follows a colon, and the next step.
pub(in crate::outbound) fn explain(error: &Error) -> (String, &'static str) {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    use CertificateError as Certificate;
    let (cause, next) = match error {
        _ if matches!(Untrusted::of(error), Some(Untrusted::SelfSigned)) => (
            "its certificate is self-signed",
            "If it is the user's own server, start hb with --upstream-ca and that certificate's file.",
        ),
        _ if matches!(Untrusted::of(error), Some(Untrusted::MissingIssuers)) => (
            "its chain lacks more than the one certificate that hb fetches",
            "Ask the site's owner to serve the whole chain. If its CA is private, start hb with --upstream-ca FILE.",
        ),
        Error::InvalidCertificate(fault) => match fault {
            Certificate::UnknownIssuer => {
                ("its certificate leads to no CA that this machine trusts", GIVE_CA)
            }
            Certificate::Expired | Certificate::ExpiredContext { .. } => {
                ("its certificate has expired", TELL_OWNER)
            }
            Certificate::NotValidYet | Certificate::NotValidYetContext { .. } => {
                ("its certificate is not valid yet", "Check this machine's clock.")
            }
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => (
                "its certificate is not for this name",
                "Check the name. A certificate must list it in subjectAltName, and not only as its common name.",
            ),
            Certificate::BadSignature
            | Certificate::UnsupportedSignatureAlgorithmContext { .. }
            | Certificate::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => (
                "its certificate has a wrong signature, or a key or a hash that is too weak",
                TELL_OWNER,
            ),
            _ => return (format!("its certificate is not valid ({fault})"), TELL_OWNER),
        },
        Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion)
        | Error::PeerIncompatible(_) => (
            "it accepts none of hb's ciphers and versions, which are TLS 1.3, and TLS 1.2 with ECDHE and GCM or ChaCha20. \
             Some servers also reply so to a name that they do not know",
            LEAVE_UNINSPECTED,
        ),
        Error::AlertReceived(AlertDescription::UnrecognisedName) => {
            ("it does not know this name", "Check the name.")
        }
        Error::InvalidMessage(_) => {
            ("it does not speak TLS on this port", "Check the port, or use http://.")
        }
        _ => return (error.to_string(), LEAVE_UNINSPECTED),
    };
    (cause.into(), next)
}
