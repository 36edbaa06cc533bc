//! The intermediate certificates that origins leave out, and that a browser fetches from the URL in `caIssuers`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::sync::OnceCell;
use x509_parser::asn1_rs::{Any, FromDer};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::oid_registry::OID_PKIX_ACCESS_DESCRIPTOR_CA_ISSUERS;
use x509_parser::parse_x509_certificate;

use crate::lock;

const LIFETIME: Duration = Duration::from_secs(3600);

/// Spares the CA's server a request for each of a page's, and those a wait for each other.
const FAILURE_LIFETIME: Duration = Duration::from_secs(10);
const MAX_URLS: usize = 256;

/// The most certificates that are taken from one file, or looked at in one chain.
const MAX_CERTIFICATES: usize = 8;

/// How deep a PKCS #7 file has its certificates.
const BUNDLE_DEPTH: usize = 4;

type Certificates = Vec<CertificateDer<'static>>;

/// They are kept by URL, so one site's file never joins the chain of a site that names another.
#[derive(Debug, Default)]
pub(in crate::outbound) struct Issuers(Mutex<HashMap<String, Download>>);

#[derive(Debug)]
struct Download {
    started: Instant,
    outcome: Arc<OnceCell<Result<Certificates, (Instant, String)>>>,
}

impl Download {
    fn is_current(&self) -> bool {
        match self.outcome.get() {
            Some(Err((failed, _))) => failed.elapsed() < FAILURE_LIFETIME,
            _ => self.started.elapsed() < LIFETIME,
        }
    }
}

impl Issuers {
    pub(super) fn get(&self, url: &str) -> Option<Certificates> {
        let all = lock(&self.0);
        all.get(url).filter(|download| download.is_current())?.outcome.get()?.clone().ok()
    }

    /// Runs `fetch`, unless another connection is already getting that file. An error says why there is no certificate.
    pub(in crate::outbound) async fn learn(
        &self,
        url: &str,
        fetch: impl Future<Output = Result<bytes::Bytes, String>>,
    ) -> Result<(), String> {
        let outcome = {
            let mut all = lock(&self.0);
            let has_room = all.len() < MAX_URLS;
            all.retain(|_, download| has_room && download.is_current());
            let new = || Download { started: Instant::now(), outcome: Arc::default() };
            all.entry(url.into()).or_insert_with(new).outcome.clone()
        };
        let read = async || match fetch.await.map(|file| certificates_in(&file)) {
            Ok(found) if !found.is_empty() => Ok(found),
            Ok(_) => Err((Instant::now(), "The file has no certificate.".into())),
            Err(cause) => Err((Instant::now(), cause)),
        };
        outcome.get_or_init(read).await.as_ref().map(drop).map_err(|(_, cause)| cause.clone())
    }
}

/// Where the last certificate of the chain says that its issuer's is. Only plain HTTP counts, as in a
/// browser, and no secret is ever added to that.
pub(super) fn issuer_url(
    own: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
) -> Option<String> {
    let parsed = intermediates.iter().take(MAX_CERTIFICATES);
    let mut rest: Vec<_> =
        parsed.filter_map(|der| Some(parse_x509_certificate(der).ok()?.1)).collect();
    let mut last = parse_x509_certificate(own).ok()?.1;
    while let Some(at) = rest.iter().position(|next| next.subject() == last.issuer()) {
        last = rest.swap_remove(at);
    }
    let access = last.extensions().iter().find_map(|found| match found.parsed_extension() {
        ParsedExtension::AuthorityInfoAccess(access) => Some(access),
        _ => None,
    })?;
    let mut places =
        access.iter().filter(|place| place.access_method == OID_PKIX_ACCESS_DESCRIPTOR_CA_ISSUERS);
    places.find_map(|place| match place.access_location {
        GeneralName::URI(url) if url.starts_with("http://") => Some(url.to_owned()),
        _ => None,
    })
}

/// CAs publish DER, PEM or PKCS #7.
fn certificates_in(file: &[u8]) -> Certificates {
    let mut found: Certificates = CertificateDer::pem_slice_iter(file).flatten().collect();
    collect_der(file, BUNDLE_DEPTH, &mut found);
    found.truncate(MAX_CERTIFICATES);
    found
}

fn collect_der(mut der: &[u8], depth: usize, found: &mut Certificates) {
    while let Ok((rest, value)) = Any::from_der(der) {
        let whole = der.get(..der.len() - rest.len()).unwrap_or_default();
        if X509Certificate::from_der(whole).is_ok() {
            found.push(whole.to_vec().into());
        } else if depth > 0 && value.header.is_constructed() {
            collect_der(value.data, depth - 1, found);
        }
        der = rest;
    }
}
