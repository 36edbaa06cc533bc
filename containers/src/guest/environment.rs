//! The working directory, files and variables that every process in the sandbox starts with.

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::Command;

use rustix::process::getuid;

use super::helpers::{
    NESTED_SANDBOX_SCRIPT, find_program, has_java_with_own_store, refusals_script,
};
use super::home;
use crate::browser::{LAUNCHER, LAUNCHER_SCRIPT};
use crate::message::{Access, DOWNLOADS, HOME, Launch, RUN_FOLDER, Start, StartError};

const CA: &str = "/run/hb/ca.pem";
const JAVA_CA: &str = "/run/hb/ca.jks";
const GIT_CONFIG: &str = "/run/hb/gitconfig";

/// Each run has its own CA, so this database cannot be in a home that several runs share.
const NSS_FOLDER: &str = "/run/hb/nssdb";

/// Programs here take the place of those with the same name.
const OVERRIDES: &str = "/run/hb/overrides";

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];

/// Where OpenSSL and Go, curl, Python's requests and pip, Node, npm, Deno, git, cargo, gRPC and AWS's tools look.
const CA_VARIABLES: [&str; 11] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "AWS_CA_BUNDLE",
];

pub(super) struct Environment {
    env: Vec<(OsString, OsString)>,
}

impl Environment {
    pub(super) fn make(start: &Start, proxy_port: u16) -> Result<Self, StartError> {
        let has_lasting_home = Path::new(HOME).exists();
        make_files(start, proxy_port).map_err(|error| {
            StartError::new(format!("cannot prepare the sandbox: {error}"), "raise --scratch")
        })?;
        if let Some((folder, access)) = &start.work {
            enter_work_folder(folder.as_ref(), *access)?;
        }
        super::mounts::check(&start.mounts)?;
        home::link_mounts(&start.home_links);
        home::link(".pki/nssdb".as_ref(), NSS_FOLDER.as_ref());
        home::link("Downloads".as_ref(), DOWNLOADS.as_ref());
        let proxy = format!("http://127.0.0.1:{proxy_port}");
        let mut env = vec![
            ("HOME", HOME),
            ("USER", "hb"),
            ("GIT_CONFIG_SYSTEM", GIT_CONFIG),
            ("no_proxy", "localhost,127.0.0.1,::1"),
            ("NO_PROXY", "localhost,127.0.0.1,::1"),
            ("NODE_USE_ENV_PROXY", "1"),
            ("HB_CA_SPKI", &start.ca.spki),
        ];
        env.extend(PROXY_VARIABLES.map(|name| (name, proxy.as_str())));
        // The launcher's profiles would pile up there.
        env.extend(has_lasting_home.then_some(("HB_PROFILES", RUN_FOLDER)));
        env.extend(CA_VARIABLES.map(|name| (name, CA)));
        let env = env.into_iter().map(|(name, value)| (name.into(), value.into()));
        let mut environment = Self { env: env.collect() };
        environment.env.push(("PATH".into(), search_path(start)));
        environment.env.extend(start.workload.env.iter().cloned());
        environment.help_programs(start);
        Ok(environment)
    }

    pub(super) fn command(&self, Launch { argv, env, .. }: &Launch) -> Command {
        let mut words = argv.iter();
        let mut command = Command::new(words.next().cloned().unwrap_or_default());
        // The workload's own variables are in both lists, and the environment's values are the final ones.
        let is_new = |pair: &&(OsString, OsString)| !self.env.contains(pair);
        command
            .args(words)
            .env_remove("PWD")
            .envs(self.env.iter().chain(env.iter().filter(is_new)).cloned());
        command
    }

    fn get(&self, name: &str) -> Option<OsString> {
        let set = self.env.iter().rfind(|(known, _)| known == name);
        set.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(name))
    }

    fn help_programs(&mut self, start: &Start) {
        let path = self.get("PATH").unwrap_or_default();
        // Java announces this variable at each start, so it is set only where it is needed.
        if has_java_with_own_store(self.get("JAVA_HOME"), &path, &start.ca.java_key_store) {
            let mut options = OsString::from(format!("-Djavax.net.ssl.trustStore={JAVA_CA}"));
            options.extend(
                self.get("JAVA_TOOL_OPTIONS").into_iter().flat_map(|more| [" ".into(), more]),
            );
            self.env.push(("JAVA_TOOL_OPTIONS".into(), options));
        }
        if find_program("bwrap", &path).is_some() {
            self.env.push(("PATH".into(), [OVERRIDES.into(), path].join(":".as_ref())));
        }
    }
}

fn search_path(start: &Start) -> OsString {
    let own = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    [start.program_folders.as_slice(), &[own, format!("{RUN_FOLDER}/bin").into()]]
        .concat()
        .join(":".as_ref())
}

fn make_files(start: &Start, proxy_port: u16) -> io::Result<()> {
    // An image's own settings come first.
    let git_config =
        [b"[include]\n\tpath = /etc/gitconfig\n", start.git_settings.as_slice()].concat();
    let refusals = refusals_script(proxy_port);
    for (path, mode, bytes) in [
        (Path::new(CA), 0o644, start.ca.pem.as_bytes()),
        (Path::new(JAVA_CA), 0o644, &start.ca.java_key_store),
        (&Path::new(NSS_FOLDER).join("cert9.db"), 0o600, &start.ca.nss_database),
        (Path::new(GIT_CONFIG), 0o644, &git_config),
        (&Path::new(RUN_FOLDER).join("bin/hb-refusals"), 0o755, refusals.as_bytes()),
        (&Path::new(OVERRIDES).join("bwrap"), 0o755, NESTED_SANDBOX_SCRIPT.as_bytes()),
        (Path::new(LAUNCHER), 0o755, LAUNCHER_SCRIPT.as_bytes()),
    ] {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
        File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(bytes)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(HOME)?;
    if std::env::current_dir()? == Path::new(RUN_FOLDER) {
        std::env::set_current_dir(HOME)?;
    }
    Ok(())
}

fn enter_work_folder(folder: &Path, access: Access) -> Result<(), StartError> {
    let unusable = |verb: &str, error: io::Error| {
        let uid = getuid();
        StartError::new(
            format!("the sandbox's user, {uid}, cannot {verb} the work folder: {error}"),
            &format!(
                "a sandbox never runs as root: start hb as the folder's owner, or `chown -R {uid}` it"
            ),
        )
    };
    std::env::set_current_dir(folder).map_err(|error| unusable("enter", error))?;
    if access == Access::Writable {
        rustix::fs::access(".", rustix::fs::Access::WRITE_OK)
            .map_err(|error| unusable("write to", error.into()))?;
    }
    Ok(())
}
