//! The certificates that origins are verified against.

mod causes;
mod client_certificate;
mod issuers;
mod verifier;

use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::kx_group;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;

pub(super) use self::causes::{LEAVE_UNINSPECTED, explain};
use self::client_certificate::NoCertificate;
pub(super) use self::client_certificate::noting_request;
pub(super) use self::issuers::Issuers;
pub(super) use self::verifier::Untrusted;
use self::verifier::Verifier;
use crate::error::Error;

pub(super) struct Trust {
    /// The certificates of `--upstream-ca`.
    given: Vec<CertificateDer<'static>>,
    pub(super) issuers: Arc<Issuers>,
    /// Reading the system's roots takes a while, so it waits for the first TLS origin.
    config: OnceCell<[Arc<ClientConfig>; 2]>,
}

/// The versions of HTTP to offer.
#[derive(Clone, Copy, Debug)]
pub(super) enum Protocols {
    Http1,
    Both,
}

impl Trust {
    pub(super) fn new(extra_ca: Option<&Path>) -> Result<Self, Error> {
        let given = extra_ca.map(read_certificates).transpose()?.unwrap_or_default();
        Ok(Self { given, issuers: Arc::default(), config: OnceCell::new() })
    }

    pub(super) async fn config(
        &self,
        protocols: Protocols,
    ) -> Result<Arc<ClientConfig>, rustls::Error> {
        let build = async || {
            let mut roots = RootCertStore::empty();
            let authorities = self.given.iter().filter(|given| hb_trust::is_authority(given));
            roots.add_parsable_certificates(authorities.cloned());
            let system = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await;
            roots.add_parsable_certificates(system.map(|found| found.certs).unwrap_or_default());
            if roots.is_empty() {
                let lack = "this machine has no trusted roots: install ca-certificates";
                return Err(rustls::Error::General(lack.into()));
            }
            let provider = Arc::new(provider());
            let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .map_err(|error| rustls::Error::General(error.to_string()))?;
            let verifier =
                Verifier { usual, given: self.given.clone(), issuers: self.issuers.clone() };
            let mut config = ClientConfig::builder_with_provider(provider)
                .with_safe_default_protocol_versions()?
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(verifier))
                .with_client_cert_resolver(Arc::new(NoCertificate));
            config.alpn_protocols = vec![b"http/1.1".into()];
            let mut both = config.clone();
            both.alpn_protocols.insert(0, b"h2".into());
            Ok([config, both].map(Arc::new))
        };
        let [http1, both] = self.config.get_or_try_init(build).await?;
        Ok(Arc::clone(if matches!(protocols, Protocols::Both) { both } else { http1 }))
    }
}

/// rustls's key exchange groups, with the slow P-384 last. rustls makes a key for the first group that is not hybrid.
fn provider() -> CryptoProvider {
    use kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
    let kx_groups = vec![X25519MLKEM768, X25519, SECP256R1, SECP384R1];
    CryptoProvider { kx_groups, ..crate::ciphers::provider() }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    hb_trust::read_certificates(path).map_err(|error| {
        Error::usage(
            format!("cannot use --upstream-ca {}: {error}", path.display()),
            "give a file of CA certificates, each starting with -----BEGIN CERTIFICATE-----",
        )
    })
}
