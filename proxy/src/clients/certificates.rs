//! The file of `--client-ca`, and the name that a certificate gives its client.

use std::path::Path;
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

use super::is_usable_name;
use crate::error::Error;

pub(super) struct Authorities(Arc<dyn ClientCertVerifier>);

impl Authorities {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        verifier_from(path).map(Self).map_err(|error| {
            Error::usage(
                format!("cannot verify clients with {}: {error}", path.display()),
                "give --client-ca the certificate of the CA that issues theirs, and any CRLs of version 2, in PEM",
            )
        })
    }

    /// It lets a client go without a certificate, since that one may have a login.
    pub(super) fn verifier(&self) -> Arc<dyn ClientCertVerifier> {
        self.0.clone()
    }

    /// The common name, or with none the first DNS name, if the certificate is valid now.
    pub(super) fn name_of(&self, chain: &[CertificateDer<'_>]) -> Option<String> {
        let (own, issuers) = chain.split_first()?;
        self.0.verify_client_cert(own, issuers, UnixTime::now()).ok()?;
        let (_, own) = parse_x509_certificate(own).ok()?;
        let dns_name = || {
            let names = &own.subject_alternative_name().ok()??.value.general_names;
            names.iter().find_map(|name| match name {
                GeneralName::DNSName(name) => Some(*name),
                _ => None,
            })
        };
        // Active Directory writes `CN=Users` before the holder's own name.
        let name = match own.subject().iter_common_name().last() {
            Some(name) => name.as_str().ok(),
            None => dns_name(),
        };
        name.filter(|name| is_usable_name(name)).map(String::from)
    }
}

fn verifier_from(path: &Path) -> Result<Arc<dyn ClientCertVerifier>, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for certificate in hb_trust::read_certificates(path)? {
        if !hb_trust::is_authority(&certificate) {
            return Err("it has a certificate that is not a CA's".into());
        }
        roots.add(certificate)?;
    }
    let lists: Vec<_> =
        CertificateRevocationListDer::pem_file_iter(path)?.collect::<Result<_, _>>()?;
    let builder =
        WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into());
    Ok(builder
        .with_crls(lists)
        .allow_unknown_revocation_status()
        .allow_unauthenticated()
        .build()?)
}
