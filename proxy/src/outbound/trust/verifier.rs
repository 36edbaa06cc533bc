//! Verifies an origin's certificate as rustls does, with two additions. A certificate that the user has given is
//! trusted for itself, and a chain may be completed with an issuer that was fetched.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, OtherError, SignatureScheme};
use x509_parser::parse_x509_certificate;

use super::issuers::{Issuers, issuer_url};

#[derive(Debug)]
pub(super) struct Verifier {
    pub(super) usual: Arc<WebPkiServerVerifier>,
    /// The certificates of `--upstream-ca`.
    pub(super) given: Vec<CertificateDer<'static>>,
    pub(super) issuers: Arc<Issuers>,
}

/// Why a chain leads to no trusted root, where more is known than that.
#[derive(Debug, thiserror::Error)]
pub(in crate::outbound) enum Untrusted {
    #[error("it is self-signed")]
    SelfSigned,
    /// The certificate says that its issuer's is at this URL, which has not been tried.
    #[error("its issuer is missing")]
    MissingIssuer(String),
    /// The same is so of the certificate that was fetched.
    #[error("several issuers are missing")]
    MissingIssuers,
}

impl Untrusted {
    pub(in crate::outbound) fn of(error: &Error) -> Option<&Self> {
        let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return None };
        other.0.downcast_ref()
    }
}

impl From<Untrusted> for Error {
    fn from(why: Untrusted) -> Self {
        CertificateError::Other(OtherError(Arc::new(why))).into()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.given.iter().any(|given| given.as_ref() == own.as_ref()) {
            return verify_given(own, name, now);
        }
        let verify = |chain: &[CertificateDer<'_>]| {
            self.usual.verify_server_cert(own, chain, name, ocsp, now)
        };
        let error = match verify(intermediates) {
            Err(error) => error,
            verified => return verified,
        };
        if parse_x509_certificate(own).is_ok_and(|(_, own)| own.subject() == own.issuer()) {
            return Err(Untrusted::SelfSigned.into());
        }
        let lacks_issuer = error == CertificateError::UnknownIssuer.into();
        let url = lacks_issuer.then(|| issuer_url(own, intermediates)).flatten().ok_or(error)?;
        // What was fetched only joins the chain, which must still end at a trusted root.
        let fetched = self.issuers.get(&url).ok_or(Untrusted::MissingIssuer(url))?;
        let chain = [intermediates, &fetched].concat();
        verify(&chain).map_err(|error| match issuer_url(own, &chain) {
            Some(_) if error == CertificateError::UnknownIssuer.into() => {
                Untrusted::MissingIssuers.into()
            }
            _ => error,
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// A development server's certificate is often marked as a CA, which rustls refuses for a server. Its
/// dates and names still count.
fn verify_given(
    own: &CertificateDer<'_>,
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<ServerCertVerified, Error> {
    let (_, parsed) = parse_x509_certificate(own).map_err(|_| CertificateError::BadEncoding)?;
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    if now < parsed.validity().not_before.timestamp() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now > parsed.validity().not_after.timestamp() {
        return Err(CertificateError::Expired.into());
    }
    verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
    Ok(ServerCertVerified::assertion())
}
