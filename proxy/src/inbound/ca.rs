//! The proxy's own certificate authority, and the certificates that it shows to clients.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_policy::Host;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData, SanType,
};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{default_provider, sign::any_ecdsa_type};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::ResolvesServerCertUsingSni;
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};
use rustls::{NamedGroup, ServerConfig};

use crate::digest::{random_bytes, sha256_hex};
use crate::error::Error;
use crate::lock;

const DAY: Duration = Duration::from_secs(86_400);
const CA_DAYS: u32 = 3650;
const LEAF_DAYS: u32 = 30;

/// Clients send a key share for one of these in their first message. With more groups on offer, rustls would ask
/// them to retry with P-384, which is slow.
const FAST_GROUPS: [NamedGroup; 2] = [NamedGroup::X25519MLKEM768, NamedGroup::X25519];

type AnyError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Ca {
    issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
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
        generate().and_then(|(key, pem)| Self::new(key, pem)).map_err(|error| {
            Error::system(format!("cannot make a CA: {error}"), "check the system's clock")
        })
    }

    /// The CA that is stored in `folder`, created on first use. Its certificate is also written to `published`.
    pub(crate) fn load_or_create(folder: &Path, published: &Path) -> Result<Self, Error> {
        let path = folder.join("ca-key.pem");
        let saving =
            |error: &dyn std::fmt::Display| Error::file("save the CA in", folder, error, "--state");
        if !path.exists() {
            let (key, pem) = generate().map_err(|error| saving(&error))?;
            let draft =
                draft(folder, &(key.serialize_pem() + &pem)).map_err(|error| saving(&error))?;
            // If two proxies start for the first time together, both use the CA that was stored first.
            match draft.persist_noclobber(&path) {
                Err(failure) if !path.exists() => return Err(saving(&failure.error)),
                _ => {}
            }
        }
        let ca = Self::read(&path).map_err(|error| {
            Error::system(
                format!("cannot read the CA in {}: {error}", path.display()),
                "restore the file, or delete it to get a new CA that clients must be set up to trust",
            )
        })?;
        if std::fs::read_to_string(published).ok().as_ref() != Some(&ca.pem) {
            std::fs::write(published, &ca.pem).map_err(|error| saving(&error))?;
        }
        Ok(ca)
    }

    pub(crate) fn pem(&self) -> &str {
        &self.pem
    }

    /// The Base64 SHA-256 of the public key, as browsers and key pins name it.
    pub(crate) fn spki_hash(&self) -> String {
        let spki = self.issuer.key().subject_public_key_info();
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
        let chain = vec![self.leaf(host)?, self.certificate.clone()];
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

    fn read(path: &Path) -> Result<Self, AnyError> {
        let text = std::fs::read_to_string(path)?;
        let start = text.find("-----BEGIN CERTIFICATE").ok_or("it holds no certificate")?;
        let (key, pem) = text.split_at(start);
        Self::new(KeyPair::from_pem(key)?, pem.into())
    }

    fn new(key: KeyPair, pem: String) -> Result<Self, AnyError> {
        let leaf_key = new_key()?;
        let mut provider = default_provider();
        provider.kx_groups.retain(|group| FAST_GROUPS.contains(&group.name()));
        let template = template(provider)?;
        Ok(Self {
            issuer: Issuer::new(ca_params(&key), key),
            certificate: CertificateDer::from_pem_slice(pem.as_bytes())?,
            pem,
            leaf_signer: any_ecdsa_type(
                &PrivatePkcs8KeyDer::from(leaf_key.serialize_der()).into(),
            )?,
            leaf_key,
            template,
            leaves: Mutex::default(),
        })
    }

    fn leaf(&self, host: &Host) -> Result<CertificateDer<'static>, rcgen::Error> {
        let name = host.to_string();
        // A common name holds 64 bytes at most. Clients use the alternative name.
        let mut params = params(if name.len() <= 64 { &name } else { "hb" }, LEAF_DAYS);
        params.subject_alt_names = vec![match host.address() {
            Some(address) => SanType::IpAddress(address),
            None => SanType::DnsName(name.try_into()?),
        }];
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(&self.leaf_key, &self.issuer)?.into())
    }
}

/// A copy of `config` for a client that lacks X25519.
pub(crate) fn with_all_groups(config: &ServerConfig) -> Result<Arc<ServerConfig>, rustls::Error> {
    let mut wider = template(default_provider())?;
    wider.cert_resolver = config.cert_resolver.clone();
    Ok(wider.into())
}

fn template(provider: CryptoProvider) -> Result<ServerConfig, rustls::Error> {
    let mut template = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
    // For a local client, session resumption saves less time than issuing the tickets costs.
    template.send_tls13_tickets = 0;
    template.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
    Ok(template)
}

/// rcgen's own choice, P-384, takes several times as long to sign with.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn generate() -> Result<(KeyPair, String), AnyError> {
    let key = new_key()?;
    let pem = ca_params(&key).self_signed(&key)?.pem();
    Ok((key, pem))
}

/// The name follows from the key alone, so a stored CA issues under the name in its certificate.
fn ca_params(key: &KeyPair) -> CertificateParams {
    let mut params = params(&format!("hb CA {:.12}", sha256_hex(key.public_key_raw())), CA_DAYS);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn params(common_name: &str, days: u32) -> CertificateParams {
    let now = SystemTime::now();
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.serial_number = Some(random_bytes().to_vec().into());
    // A client's clock may be behind ours.
    params.not_before = (now - DAY).into();
    params.not_after = (now + DAY * days).into();
    params
}

/// Writes and syncs a temporary file in `folder` that only this user can read.
fn draft(folder: &Path, text: &str) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}
