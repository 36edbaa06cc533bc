//! A CA's key and chain, and the signing of a site's certificate with them.

use std::time::SystemTime;

use hb_policy::Host;
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyIdMethod, KeyPair, KeyUsagePurpose, PublicKeyData, SanType, SignatureAlgorithm, SigningKey,
};
use rustls::pki_types::CertificateDer;
use x509_parser::extensions::ParsedExtension;
use x509_parser::parse_x509_certificate;

use super::{AnyError, DAY};
use crate::digest::{random_bytes, sha256_hex};

const CA_DAYS: u32 = 3650;
pub(super) const LEAF_DAYS: u32 = 30;

/// The place of the issuer's name among a certificate's fields.
const ISSUER_FIELD: usize = 3;

pub(super) struct Issuer {
    pub(super) key: KeyPair,
    /// The key's certificate, and then the issuer of each.
    pub(super) chain: Vec<CertificateDer<'static>>,
    /// In DER.
    name: Vec<u8>,
    key_id: Option<Vec<u8>>,
}

/// Has rcgen draft a certificate for this key to sign later.
struct Unsigned<'a>(&'a KeyPair);

impl Issuer {
    pub(super) fn generate() -> Result<Self, AnyError> {
        let key = new_key()?;
        let name = format!("hb CA {:.12}", sha256_hex(key.public_key_raw()));
        let mut params = params(&name, CA_DAYS);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate = params.self_signed(&key)?.into();
        Self::new(key, vec![certificate])
    }

    pub(super) fn new(key: KeyPair, chain: Vec<CertificateDer<'static>>) -> Result<Self, AnyError> {
        let (_, own) = parse_x509_certificate(chain.first().ok_or("there is no certificate")?)?;
        let key_id =
            own.iter_extensions().find_map(|extension| match extension.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
                _ => None,
            });
        let name = own.subject().as_raw().to_vec();
        Ok(Self { key, chain, name, key_id })
    }

    /// The chain's last certificate.
    pub(super) fn root_pem(&self) -> String {
        let root = Pem::new("CERTIFICATE", self.chain.last().map_or(&[][..], |root| root));
        pem::encode_config(&root, EncodeConfig::new().set_line_ending(LineEnding::LF))
    }

    pub(super) fn issue(
        &self,
        host: &Host,
        key: &KeyPair,
    ) -> Result<CertificateDer<'static>, rcgen::Error> {
        let name = host.to_string();
        // A common name holds 64 bytes at most. Clients use the alternative name.
        let mut leaf = params(if name.len() <= 64 { &name } else { "hb" }, LEAF_DAYS);
        leaf.subject_alt_names = vec![match host.address() {
            Some(address) => SanType::IpAddress(address),
            None => SanType::DnsName(name.try_into()?),
        }];
        leaf.is_ca = IsCa::ExplicitNoCa;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let mut own = CertificateParams::default();
        if let Some(id) = &self.key_id {
            leaf.use_authority_key_identifier_extension = true;
            own.key_identifier_method = KeyIdMethod::PreSpecified(id.clone());
        }
        self.sign(leaf.signed_by(key, &rcgen::Issuer::new(own, Unsigned(&self.key)))?.der())
    }

    /// Puts this CA's name into `draft` byte for byte, and signs it.
    ///
    /// rcgen cannot write a name that repeats an attribute, as `DC=corp,DC=example` of Active Directory does.
    fn sign(&self, draft: &[u8]) -> Result<CertificateDer<'static>, rcgen::Error> {
        let [content, algorithm, _] = &fields_of(draft)?[..] else {
            return Err(rcgen::Error::CouldNotParseCertificate);
        };
        let mut fields = fields_of(content)?;
        fields.splice(ISSUER_FIELD..=ISSUER_FIELD, [self.name.clone()]);
        let content = sequence_of(&fields);
        let signature = self.key.sign(&content)?;
        let signature =
            yasna::construct_der(|der| der.write_bitvec_bytes(&signature, signature.len() * 8));
        Ok(sequence_of(&[content, algorithm.clone(), signature]).into())
    }
}

impl PublicKeyData for Unsigned<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0.der_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.0.algorithm()
    }
}

impl SigningKey for Unsigned<'_> {
    fn sign(&self, _: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        Ok(Vec::new())
    }
}

/// rcgen's own choice, P-384, takes several times as long to sign with.
pub(super) fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn fields_of(sequence: &[u8]) -> Result<Vec<Vec<u8>>, rcgen::Error> {
    yasna::parse_der(sequence, |der| der.collect_sequence_of(|field| field.read_der()))
        .map_err(|_| rcgen::Error::CouldNotParseCertificate)
}

fn sequence_of(fields: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|der| {
        der.write_sequence(|der| fields.iter().for_each(|field| der.next().write_der(field)))
    })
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
