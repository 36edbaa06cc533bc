//! The certificate authorities that origins are verified against.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;

use crate::error::Error;

pub(super) struct Trust {
    extra: RootCertStore,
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
        let extra = extra_ca.map_or_else(|| Ok(RootCertStore::empty()), read_roots)?;
        Ok(Self { extra, config: OnceCell::new() })
    }

    pub(super) async fn config(
        &self,
        protocols: Protocols,
    ) -> Result<Arc<ClientConfig>, rustls::Error> {
        let build = async || {
            let mut roots = self.extra.clone();
            let system = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await;
            roots.add_parsable_certificates(system.map(|found| found.certs).unwrap_or_default());
            if roots.is_empty() {
                let lack = "this machine has no trusted roots: install ca-certificates";
                return Err(rustls::Error::General(lack.into()));
            }
            let mut config = ClientConfig::builder_with_provider(provider().into())
                .with_safe_default_protocol_versions()?
                .with_root_certificates(roots)
                .with_no_client_auth();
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
    CryptoProvider { kx_groups, ..default_provider() }
}

fn read_roots(path: &Path) -> Result<RootCertStore, Error> {
    let unusable = |error: &dyn Display| {
        Error::usage(
            format!("cannot use --upstream-ca {}: {error}", path.display()),
            "give a file of CA certificates, each starting with -----BEGIN CERTIFICATE-----",
        )
    };
    let bytes = std::fs::read(path).map_err(|error| unusable(&error))?;
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(hb_policy::strip_bom(&bytes)) {
        let certificate = certificate.map_err(|error| unusable(&error))?;
        roots.add(certificate).map_err(|error| unusable(&error))?;
    }
    // What Windows exports as a `.cer` file is one certificate in DER.
    if roots.is_empty() && roots.add(bytes.into()).is_err() {
        return Err(unusable(&"it holds no certificate"));
    }
    Ok(roots)
}
