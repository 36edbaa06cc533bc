//! The proxy's certificate authority, and the certificates that it shows to clients.

mod check;
mod files;
mod issuer;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_policy::Host;
use rcgen::{KeyPair, PublicKeyData};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::sign::any_ecdsa_type;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ResolvesServerCertUsingSni, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};
use rustls::{NamedGroup, ServerConfig};

pub(crate) use self::files::CaFiles;
use self::issuer::{Issuer, LEAF_DAYS, new_key};
use crate::error::Error;
use crate::{ciphers, lock};

const DAY: Duration = Duration::from_secs(86_400);

/// Clients send a key share for one of these in their first message. With more groups on offer, rustls would ask
/// them to retry with P-384, which is slow.
const FAST_GROUPS: [NamedGroup; 2] = [NamedGroup::X25519MLKEM768, NamedGroup::X25519];

type AnyError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Ca {
    issuer: Issuer,
    pem: String,
    /// All leaves share one key, so a new host costs one signature.
    leaf_key: KeyPair,
    leaf_signer: Arc<dyn SigningKey>,
    template: ServerConfig,
    leaves: Mutex<HashMap<Host, Leaf>>,
}

struct Leaf {
    config: Arc<ServerConfig>,
    renew: SystemTime,
    used: Instant,
}

impl Ca {
    /// A new CA whose key is never written anywhere.
    pub(crate) fn in_memory() -> Result<Self, Error> {
        Issuer::generate().and_then(Self::new).map_err(|error| {
            Error::system(format!("cannot make a CA: {error}"), "check the system's clock")
        })
    }

    /// The certificate that clients must trust.
    pub(crate) fn pem(&self) -> &str {
        &self.pem
    }

    /// The Base64 SHA-256 of the public key, as browsers and key pins name it.
    pub(crate) fn spki_hash(&self) -> String {
        let spki = self.issuer.key.subject_public_key_info();
        BASE64_STANDARD.encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &spki))
    }

    /// The TLS configuration for a client that asks for `host`. Up to `cache_size` of them are cached.
    pub(crate) fn server_config(
        &self,
        host: &Host,
        cache_size: usize,
    ) -> Result<Arc<ServerConfig>, rcgen::Error> {
        let now = SystemTime::now();
        if let Some(leaf) = lock(&self.leaves).get_mut(host).filter(|leaf| now < leaf.renew) {
            leaf.used = Instant::now();
            return Ok(leaf.config.clone());
        }
        let mut chain = vec![self.issuer.issue(host, &self.leaf_key)?];
        chain.extend_from_slice(&self.issuer.chain);
        let mut config = self.template.clone();
        config.cert_resolver =
            Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, self.leaf_signer.clone())));
        let config = Arc::new(config);
        let mut leaves = lock(&self.leaves);
        if leaves.len() >= cache_size {
            // The older half is evicted together, so that a flood of names rarely causes a sort.
            let mut times: Vec<_> = leaves.values().map(|leaf| leaf.used).collect();
            times.sort_unstable_by(|a, b| b.cmp(a));
            leaves.retain(|_, leaf| Some(&leaf.used) > times.get(cache_size / 2));
        }
        let renew = now + DAY * (LEAF_DAYS / 2);
        leaves.insert(host.clone(), Leaf { config: config.clone(), renew, used: Instant::now() });
        Ok(config)
    }

    pub(crate) fn cached(&self) -> usize {
        lock(&self.leaves).len()
    }

    fn new(issuer: Issuer) -> Result<Self, AnyError> {
        let leaf_key = new_key()?;
        let mut provider = ciphers::provider();
        provider.kx_groups.retain(|group| FAST_GROUPS.contains(&group.name()));
        let template = template(provider, None)?;
        Ok(Self {
            pem: issuer.root_pem(),
            issuer,
            leaf_signer: any_ecdsa_type(
                &PrivatePkcs8KeyDer::from(leaf_key.serialize_der()).into(),
            )?,
            leaf_key,
            template,
            leaves: Mutex::default(),
        })
    }
}

/// A copy of `config` that also suits a client without X25519. With a `verifier`, it asks for the client's certificate.
pub(crate) fn customized(
    config: &ServerConfig,
    verifier: Option<Arc<dyn ClientCertVerifier>>,
) -> Result<Arc<ServerConfig>, rustls::Error> {
    let mut wider = template(ciphers::provider(), verifier)?;
    wider.cert_resolver = config.cert_resolver.clone();
    // The copy has its own store of sessions, so none resumes, and each handshake checks the certificate.
    wider.send_tls13_tickets = 0;
    Ok(wider.into())
}

fn template(
    provider: CryptoProvider,
    verifier: Option<Arc<dyn ClientCertVerifier>>,
) -> Result<ServerConfig, rustls::Error> {
    let mut template = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier.unwrap_or_else(WebPkiClientVerifier::no_client_auth))
        .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
    // Each ticket works once, and never for early data, which could be replayed.
    template.send_tls13_tickets = 1;
    template.ignore_client_order = true;
    template.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
    Ok(template)
}
