//! The run's CA certificate, in the formats that programs in the sandbox load.

use std::error::Error;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use hb_guest::message::CaBundle;
use hb_proxy::Proxy;
use rusqlite::{Connection, MAIN_DB};

use crate::failure::Failure;

pub(crate) fn bundle(proxy: &Proxy) -> Result<CaBundle, Failure> {
    let mut pem = proxy.ca_pem().to_owned();
    let nss_database = nss_database(&pem).map_err(|error| {
        Failure::new(format!("cannot prepare the run's CA: {error}"), "report this as a bug")
    })?;
    // An uninspected site presents its own certificate, so the host's roots are needed too.
    // Otherwise they would only slow each client's start.
    if proxy.has_uninspected_sites() {
        let roots = rustls_native_certs::load_native_certs().certs;
        pem.extend(
            roots.iter().map(|root| pem::encode(&pem::Pem::new("CERTIFICATE", root.as_ref()))),
        );
    }
    Ok(CaBundle { pem, spki: proxy.ca_spki(), nss_database })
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
