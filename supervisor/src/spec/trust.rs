//! The files in which systems keep the certificates that they trust.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StoreFormat {
    Pem,
    Java,
}

/// Those of Debian, Alpine and Arch, of Fedora, and of SUSE. Several are symlinks to others.
pub(crate) const TRUST_STORES: [(&str, StoreFormat); 8] = [
    ("/etc/ssl/certs/ca-certificates.crt", StoreFormat::Pem),
    ("/etc/ssl/cert.pem", StoreFormat::Pem),
    ("/etc/ssl/certs/java/cacerts", StoreFormat::Java),
    ("/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", StoreFormat::Pem),
    ("/etc/pki/tls/certs/ca-bundle.crt", StoreFormat::Pem),
    ("/etc/pki/java/cacerts", StoreFormat::Java),
    ("/etc/ssl/ca-bundle.pem", StoreFormat::Pem),
    ("/var/lib/ca-certificates/java-cacerts", StoreFormat::Java),
];

/// The content that the sandbox has in those files, which includes the run's CA.
#[derive(Clone, Debug, Default)]
pub(crate) struct TrustStores {
    pub(crate) pem: Vec<u8>,
    pub(crate) java: Vec<u8>,
}

impl TrustStores {
    pub(crate) fn content(&self, format: StoreFormat) -> Vec<u8> {
        match format {
            StoreFormat::Pem => self.pem.clone(),
            StoreFormat::Java => self.java.clone(),
        }
    }
}
