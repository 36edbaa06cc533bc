//! Where the CA of `hb-proxy serve` comes from: the user's files, or else the state folder.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rcgen::KeyPair;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::check::checked_issuer;
use super::issuer::Issuer;
use super::{AnyError, Ca};
use crate::error::Error;
use crate::state;

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct CaFiles {
    /// Sign with this CA instead of hb's own. For an intermediate, the file also has its chain
    #[arg(long, value_name = "FILE", requires = "ca_key")]
    ca_cert: Option<PathBuf>,
    /// That CA's private key, in PEM and not encrypted
    #[arg(long, value_name = "FILE", requires = "ca_cert")]
    ca_key: Option<PathBuf>,
}

impl CaFiles {
    /// Fails if writing the certificate that clients must trust to `published` would replace one of these files.
    pub(crate) fn check_not_at(&self, published: &Path) -> Result<(), Error> {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let mut given = self.ca_cert.iter().chain(&self.ca_key).filter_map(|path| identity(path));
        if given.any(|file| Some(file) == identity(published)) {
            let cause =
                format!("{} is where hb writes the certificate for clients", published.display());
            return Err(Error::usage(
                cause,
                "keep the files of --ca-cert and --ca-key somewhere else",
            ));
        }
        Ok(())
    }

    /// Also leaves the certificate that clients must trust in the state folder.
    pub(crate) fn load(&self, state: &Path) -> Result<Ca, Error> {
        let ca = match self.ca_cert.as_ref().zip(self.ca_key.as_ref()) {
            Some((certificate, key)) => read(certificate, key).map_err(|error| {
                let next =
                    "give a CA's certificate and its chain to --ca-cert, and its key to --ca-key";
                Error::usage(
                    format!("cannot sign with the CA in {}: {error}", certificate.display()),
                    next,
                )
            })?,
            None => own_ca(state)?,
        };
        let published = state::ca_path(state);
        self.check_not_at(&published)?;
        if std::fs::read_to_string(&published).ok().as_ref() != Some(&ca.pem) {
            std::fs::write(published, &ca.pem).map_err(|error| not_saved(state, &error))?;
        }
        Ok(ca)
    }
}

/// Creates it on first use.
fn own_ca(state: &Path) -> Result<Ca, Error> {
    let path = state.join("ca-key.pem");
    if !path.exists() {
        let issuer = Issuer::generate().map_err(|error| not_saved(state, &error))?;
        let text = issuer.key.serialize_pem() + &issuer.root_pem();
        let draft = draft(state, &text).map_err(|error| not_saved(state, &error))?;
        // If two proxies start for the first time together, both use the CA that was stored first.
        match draft.persist_noclobber(&path) {
            Err(failure) if !path.exists() => return Err(not_saved(state, &failure.error)),
            _ => {}
        }
    }
    read(&path, &path).map_err(|error| {
        Error::system(
            format!("cannot read the CA in {}: {error}", path.display()),
            "restore the file, or delete it to get a new CA that clients must be set up to trust",
        )
    })
}

fn read(certificate: &Path, key: &Path) -> Result<Ca, AnyError> {
    let certificates = hb_trust::read_certificates(certificate)?;
    let key = read_key(key).map_err(|error| format!("{}: {error}", key.display()))?;
    Ca::new(checked_issuer(key, &certificates)?)
}

fn read_key(path: &Path) -> Result<KeyPair, AnyError> {
    let bytes = std::fs::read(path)?;
    let key = PrivateKeyDer::from_pem_slice(hb_policy::strip_bom(&bytes)).map_err(
        |_| "it holds no private key in PEM, or an encrypted one, which `openssl pkey` decrypts",
    )?;
    Ok(KeyPair::try_from(&key)
        .map_err(|_| "the key is not one of RSA with 2,048 bits or more, ECDSA or Ed25519")?)
}

fn not_saved(state: &Path, error: &dyn std::fmt::Display) -> Error {
    Error::file("save the CA in", state, error, "--state")
}

/// Writes and syncs a temporary file in `folder` that only this user can read.
fn draft(folder: &Path, text: &str) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}
