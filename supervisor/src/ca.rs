//! The run's CA certificate, in the formats that programs in the sandbox load.

use std::error::Error;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use hb_guest::message::CaBundle;
use hb_proxy::Proxy;
use rusqlite::{Connection, MAIN_DB};

use crate::failure::Failure;
use crate::spec::{StoreFormat, TRUST_STORES, TrustStores};

pub(crate) fn bundle(proxy: &Proxy) -> Result<CaBundle, Failure> {
    let mut pem = proxy.ca_pem().to_owned();
    let bug = |error: Box<dyn Error>| {
        Failure::new(format!("cannot prepare the run's CA: {error}"), "report this as a bug")
    };
    let nss_database = nss_database(&pem).map_err(bug)?;
    // A site that hb does not inspect presents its own certificate, so the host's roots are needed
    // too. Otherwise they would only slow each client's start.
    if proxy.has_uninspected_sites() || !proxy.tcp_sites().is_empty() {
        let roots = rustls_native_certs::load_native_certs().certs;
        pem.extend(
            roots.iter().map(|root| pem::encode(&pem::Pem::new("CERTIFICATE", root.as_ref()))),
        );
    }
    let java_key_store = java_key_store(&pem).map_err(bug)?;
    Ok(CaBundle { pem, spki: proxy.ca_spki(), nss_database, java_key_store })
}

/// What to put in place of the system's trust stores.
pub(crate) fn system_stores(proxy: &Proxy, bundle: &CaBundle) -> TrustStores {
    let mut bundles = TRUST_STORES.iter().filter(|(_, format)| *format == StoreFormat::Pem);
    let roots = bundles.find_map(|(path, _)| std::fs::read(path).ok()).unwrap_or_default();
    TrustStores {
        pem: [proxy.ca_pem().as_bytes(), &roots].concat(),
        java: bundle.java_key_store.clone(),
    }
}

/// Builds a key store in Java's JKS format, which every version reads, with the usual password.
fn java_key_store(certificates: &str) -> Result<Vec<u8>, Box<dyn Error>> {
    const MAGIC_AND_VERSION: [u32; 2] = [0xfeed_feed, 2];
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| {
        u16::try_from(text.len()).map(|length| [&length.to_be_bytes(), text.as_bytes()].concat())
    };
    let certificates = pem::parse_many(certificates)?;
    let mut store = MAGIC_AND_VERSION.map(u32::to_be_bytes).concat();
    store.extend(u32::try_from(certificates.len())?.to_be_bytes());
    for (number, certificate) in certificates.iter().enumerate() {
        let creation_time = 0_u64;
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("hb-{number}"))?);
        store.extend(creation_time.to_be_bytes());
        store.extend(text("X.509")?);
        store.extend(u32::try_from(certificate.contents().len())?.to_be_bytes());
        store.extend(certificate.contents());
    }
    // The format's checksum covers the password, a fixed phrase and the content.
    let password: Vec<_> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let checksum = digest(
        &SHA1_FOR_LEGACY_USE_ONLY,
        &[&password, b"Mighty Aphrodite".as_slice(), &store].concat(),
    );
    store.extend(checksum.as_ref());
    Ok(store)
}

/// Builds an NSS database with the CA. Chromium reads no CA variable, but trusts that database.
fn nss_database(certificate: &str) -> Result<Vec<u8>, Box<dyn Error>> {
    let fields = |der: &[u8]| {
        yasna::parse_der(der, |sequence| sequence.collect_sequence_of(|field| field.read_der()))
    };
    let der = pem::parse(certificate)?.into_contents();
    let signed = fields(fields(&der)?.first().ok_or("it is empty")?)?;
    let [_version, serial, _algorithm, name, ..] = signed.as_slice() else {
        return Err("it lacks fields".into());
    };
    let mut database = Connection::open_in_memory()?;
    database.execute_batch(include_str!("ca.sql"))?;
    let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, &der);
    database.execute("UPDATE nssPublic SET a81 = ?1, a82 = ?2", [name, serial])?;
    database.execute("UPDATE nssPublic SET a11 = ?1, a101 = ?2 WHERE id = 1", [&der, name])?;
    database.execute("UPDATE nssPublic SET ace5363b4 = ?1 WHERE id = 2", [hash.as_ref()])?;
    Ok(database.serialize(MAIN_DB)?.to_vec())
}
