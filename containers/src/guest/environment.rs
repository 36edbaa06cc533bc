//! The working directory, files and variables that every process in the sandbox starts with.

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::Command;

use rustix::process::getuid;

use crate::browser::{LAUNCHER, LAUNCHER_SCRIPT};
use crate::message::{Access, DOWNLOADS, RUN_FOLDER, Start, StartError, WORKSPACE};

const HOME: &str = "/run/hb/home";
const CA: &str = "/run/hb/ca.pem";

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];

/// Where OpenSSL and Go, curl, Python's requests and pip, Node, Deno, git, cargo and AWS's tools look.
const CA_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
];

pub(super) struct Environment {
    env: Vec<(OsString, OsString)>,
}

impl Environment {
    pub(super) fn make(start: &Start, proxy_port: u16) -> Result<Self, StartError> {
        make_files(start).map_err(|error| {
            StartError::new(format!("cannot prepare the sandbox: {error}"), "raise --scratch")
        })?;
        if let Some(access) = start.work {
            enter_work_folder(access)?;
        }
        super::mounts::check(&start.mounts)?;
        let proxy = format!("http://127.0.0.1:{proxy_port}");
        let path = std::env::var("PATH").unwrap_or_else(|_| "/usr/local/bin:/usr/bin:/bin".into());
        let path = format!("{path}:{RUN_FOLDER}/bin");
        let mut env = vec![
            ("HOME", HOME),
            ("USER", "hb"),
            ("PATH", &path),
            ("no_proxy", "localhost,127.0.0.1,::1"),
            ("NO_PROXY", "localhost,127.0.0.1,::1"),
            ("NODE_USE_ENV_PROXY", "1"),
            ("HB_CA_SPKI", &start.ca.spki),
        ];
        env.extend(PROXY_VARIABLES.map(|name| (name, proxy.as_str())));
        env.extend(CA_VARIABLES.map(|name| (name, CA)));
        let env = env.into_iter().map(|(name, value)| (name.into(), value.into()));
        Ok(Self { env: env.chain(start.env.iter().cloned()).collect() })
    }

    pub(super) fn command(&self, argv: &[OsString]) -> Command {
        let mut words = argv.iter();
        let mut command = Command::new(words.next().cloned().unwrap_or_default());
        command.args(words).env_remove("PWD").envs(self.env.iter().cloned());
        command
    }
}

fn make_files(start: &Start) -> io::Result<()> {
    for (path, mode, bytes) in [
        (Path::new(CA), 0o644, start.ca.pem.as_bytes()),
        (&Path::new(HOME).join(".pki/nssdb/cert9.db"), 0o600, &start.ca.nss_database),
        (Path::new(LAUNCHER), 0o755, LAUNCHER_SCRIPT.as_bytes()),
    ] {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
        File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(bytes)?;
    }
    std::os::unix::fs::symlink(DOWNLOADS, Path::new(HOME).join("Downloads"))?;
    if std::env::current_dir()? == Path::new(RUN_FOLDER) {
        std::env::set_current_dir(HOME)?;
    }
    Ok(())
}

fn enter_work_folder(access: Access) -> Result<(), StartError> {
    let unusable = |verb: &str, error: io::Error| {
        let uid = getuid();
        StartError::new(
            format!("the sandbox's user, {uid}, cannot {verb} the work folder: {error}"),
            &format!(
                "a sandbox never runs as root: start hb as the folder's owner, or `chown -R {uid}` it"
            ),
        )
    };
    std::env::set_current_dir(WORKSPACE).map_err(|error| unusable("enter", error))?;
    if access == Access::Writable {
        rustix::fs::access(".", rustix::fs::Access::WRITE_OK)
            .map_err(|error| unusable("write to", error.into()))?;
    }
    Ok(())
}
