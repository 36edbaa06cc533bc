//! Reads the certificates that a user tells hb to trust, and tells CAs from servers.

use std::io;
use std::path::Path;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

/// The certificates in a file of PEM, or the one in a file of DER.
pub fn read_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let bytes = std::fs::read(path)?;
    let check = |certificate: CertificateDer<'static>| {
        RootCertStore::empty().add(certificate.clone()).map(|()| certificate)
    };
    let mut all = Vec::new();
    for certificate in CertificateDer::pem_slice_iter(hb_policy::strip_bom(&bytes)) {
        all.push(check(certificate.map_err(io::Error::other)?).map_err(io::Error::other)?);
    }
    // What Windows exports as a `.cer` file is one certificate in DER.
    if all.is_empty() {
        all.push(check(bytes.into()).map_err(|_| io::Error::other("it holds no certificate"))?);
    }
    Ok(all)
}

/// Whether it may be a trusted root. rustls lets any root sign for any site, so a server's own certificate
/// must not be one: the key of a development server is seldom well kept.
///
/// `openssl req -x509` marks every certificate as a CA. So one that names a host counts as a CA only if its key
/// usage says that it signs certificates.
pub fn is_authority(certificate: &CertificateDer<'_>) -> bool {
    let Ok((_, parsed)) = parse_x509_certificate(certificate) else { return false };
    let names_host = parsed.subject_alternative_name().ok().flatten().is_some_and(|names| {
        let mut names = names.value.general_names.iter();
        names.any(|name| matches!(name, GeneralName::DNSName(_) | GeneralName::IPAddress(_)))
    });
    let signs = parsed.key_usage().ok().flatten().map(|usage| usage.value.key_cert_sign());
    let is_no_ca = parsed.basic_constraints().ok().flatten().is_some_and(|found| !found.value.ca);
    !is_no_ca && signs.unwrap_or(!names_host)
}
