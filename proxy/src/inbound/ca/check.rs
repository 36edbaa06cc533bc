//! Makes sure that clients will accept what a stored CA signs.

use std::sync::Arc;

use hb_policy::{Host, inert};
use rcgen::KeyPair;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, RootCertStore};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;
use x509_parser::x509::X509Version;

use super::AnyError;
use super::issuer::{Issuer, new_key};

const EXPIRY_WARNING_DAYS: i64 = 30;

/// `certificates` are the key's own and any above it, in any order.
pub(super) fn checked_issuer(
    key: KeyPair,
    certificates: &[CertificateDer<'static>],
) -> Result<Issuer, AnyError> {
    let mut rest = Vec::new();
    for der in certificates {
        if !rest.iter().any(|(earlier, _)| *earlier == der) {
            rest.push((der, parse_x509_certificate(der)?.1));
        }
    }
    let has_key = |found: &X509Certificate<'_>| {
        found.public_key().subject_public_key.data == key.public_key_raw()
    };
    let own = rest.iter().position(|(_, found)| has_key(found));
    let mut next = Some(own.ok_or("the key does not belong to any of the certificates")?);
    let mut chain = Vec::new();
    let mut domain = None;
    while let Some((der, certificate)) = next.map(|at| rest.remove(at)) {
        check_authority(&certificate, chain.len())
            .map_err(|lack| format!("\"{}\" {lack}", certificate.subject()))?;
        domain = domain.or(permitted_domain(&certificate));
        next = rest.iter().position(|(_, above)| above.subject() == certificate.issuer());
        warn_of_limits(&certificate, next.is_none());
        chain.push(der.clone());
    }
    if let Some((_, stray)) = rest.first() {
        let name = stray.subject();
        return Err(format!(
            "\"{name}\" is not above the key's certificate, or one between them is missing"
        )
        .into());
    }
    if [&rcgen::PKCS_ED25519, &rcgen::PKCS_ECDSA_P521_SHA512].contains(&key.algorithm()) {
        tracing::warn!(
            "browsers will refuse this CA, since its key is not one of RSA, P-256 or P-384"
        );
    }
    let issuer = Issuer::new(key, chain)?;
    try_out(&issuer, &format!("hb.{}", domain.as_deref().unwrap_or("test")))?;
    Ok(issuer)
}

/// `below` is the number of CAs under it. A verifier checks none of this for the certificate that it trusts.
fn check_authority(certificate: &X509Certificate<'_>, below: usize) -> Result<(), AnyError> {
    let constraints = certificate.basic_constraints()?.map(|found| found.value);
    let signs = certificate.key_usage()?.is_none_or(|usage| usage.value.key_cert_sign());
    // Such a root has no extensions, and clients accept that.
    let is_old_root = certificate.version() == X509Version::V1 && is_root(certificate) && below > 0;
    if !(is_old_root || signs && constraints.is_some_and(|found| found.ca)) {
        return Err("may not sign certificates: it needs CA:TRUE and keyCertSign".into());
    }
    if constraints
        .and_then(|found| found.path_len_constraint)
        .is_some_and(|most| below > most as usize)
    {
        return Err("may not have so many CAs under it".into());
    }
    if certificate.extended_key_usage()?.is_some_and(|usage| !usage.value.server_auth) {
        return Err("may not sign for servers: its extended key usage lacks serverAuth".into());
    }
    let validity = certificate.validity();
    if !validity.is_valid() {
        return Err(format!(
            "is valid only from {} to {}",
            validity.not_before, validity.not_after
        )
        .into());
    }
    Ok(())
}

/// Says what will make some clients refuse the proxy, now or soon.
fn warn_of_limits(certificate: &X509Certificate<'_>, is_topmost: bool) {
    let name = inert(&certificate.subject().to_string());
    let validity = certificate.validity();
    if validity.time_to_expiration().is_some_and(|left| left.whole_days() < EXPIRY_WARNING_DAYS) {
        tracing::warn!(
            "the CA \"{name}\" expires on {}. Replace it before then",
            validity.not_after
        );
    }
    if matches!(certificate.name_constraints(), Ok(Some(_))) {
        tracing::warn!(
            "the CA \"{name}\" may sign only for some names. Clients will refuse other sites"
        );
    }
    if is_topmost && !is_root(certificate) {
        tracing::warn!(
            "the chain lacks the root above \"{name}\", so only clients that already trust that root are sure to accept it. Add it to --ca-cert"
        );
    }
}

fn is_root(certificate: &X509Certificate<'_>) -> bool {
    certificate.subject() == certificate.issuer()
}

/// The first domain that a name constraint permits.
fn permitted_domain(certificate: &X509Certificate<'_>) -> Option<String> {
    let permitted = certificate.name_constraints().ok()??.value.permitted_subtrees.as_ref()?;
    permitted.iter().find_map(|subtree| match subtree.base {
        GeneralName::DNSName(domain) if !domain.is_empty() => {
            Some(domain.trim_start_matches('.').into())
        }
        _ => None,
    })
}

/// Issues a certificate for `name`, and verifies it as a client would.
fn try_out(issuer: &Issuer, name: &str) -> Result<(), AnyError> {
    let leaf = issuer.issue(&Host::parse(name)?, &new_key()?)?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(issuer.chain.last().cloned());
    let verifier =
        WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::new(default_provider()))
            .build()?;
    let name = ServerName::try_from(name)?;
    match verifier.verify_server_cert(&leaf, &issuer.chain, &name, &[], UnixTime::now()) {
        Ok(_) => Ok(()),
        Err(rustls::Error::InvalidCertificate(error)) if is_unsupported(&error) => {
            tracing::warn!(
                "some clients will refuse the CA's chain, which has a critical extension or a kind of signature that not all of them support"
            );
            Ok(())
        }
        Err(error) => Err(format!("a client would refuse what it signs: {error}").into()),
    }
}

/// Whether rustls cannot judge a chain that other clients may accept.
fn is_unsupported(error: &CertificateError) -> bool {
    match error {
        CertificateError::UnsupportedSignatureAlgorithmContext { .. } => true,
        // rustls has no variant for it.
        CertificateError::Other(other) => other.to_string() == "UnsupportedCriticalExtension",
        _ => false,
    }
}
