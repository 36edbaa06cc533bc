//! Starts the workload, and waits for its end.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{self, Pid, Resource, Rlimit, WaitOptions};
use tokio::net::unix::pipe;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::message::{RUN_FOLDER, Start, WORKSPACE};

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

pub(super) struct Workload {
    pid: Pid,
    child_ended: Signal,
}

pub(super) struct Pipes {
    pub(super) stdin: pipe::Sender,
    pub(super) stdout: pipe::Receiver,
    pub(super) stderr: pipe::Receiver,
}

/// Why the workload did not start.
pub(super) struct Unstarted {
    pub(super) status: u8,
    pub(super) cause: String,
    pub(super) next: String,
}

impl Workload {
    pub(super) fn start(start: &Start, proxy_port: u16) -> Result<(Self, Pipes), Unstarted> {
        if start.has_workspace {
            std::env::set_current_dir(WORKSPACE).map_err(|error| {
                let cause = format!("the sandbox's user, {}, cannot enter the work folder: {error}", process::getuid());
                Unstarted::new(cause, "a sandbox never runs as root: let others read the folder, or start hb as its owner")
            })?;
        }
        let prepare = || {
            let mut command = command(start, proxy_port)?;
            let pipes = attach_pipes(&mut command)?;
            io::Result::Ok((command, pipes, signal(SignalKind::child())?))
        };
        let (mut command, pipes, child_ended) = prepare().map_err(|error| {
            Unstarted::new(
                format!("cannot prepare the sandbox: {error}"),
                "check that the host has memory to spare",
            )
        })?;
        let child = command.spawn().map_err(|error| cannot_run(start, &error))?;
        // Only now, so that the workload keeps the limit that programs expect.
        let maximum = process::getrlimit(Resource::Nofile).maximum;
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        Ok((Self { pid: Pid::from_child(&child), child_ended }, pipes))
    }

    /// The process group that signals go to.
    pub(super) fn group(&self) -> Pid {
        self.pid
    }

    /// Reaps orphans until the workload ends, and then kills what it left running.
    pub(super) async fn wait(&mut self) -> io::Result<u8> {
        loop {
            while let Some((pid, ended)) = process::wait(WaitOptions::NOHANG)? {
                if pid == self.pid {
                    // To `kill`, group 1 means every other process in the sandbox.
                    let _ = process::kill_process_group(Pid::INIT, process::Signal::KILL);
                    let status = ended
                        .exit_status()
                        .or(ended.terminating_signal().map(|signal| 128 + signal));
                    return Ok(status.and_then(|status| status.try_into().ok()).unwrap_or(u8::MAX));
                }
            }
            self.child_ended.recv().await;
        }
    }
}

impl Unstarted {
    pub(super) fn new(cause: String, next: &str) -> Self {
        Self { status: 125, cause, next: next.into() }
    }
}

fn command(start: &Start, proxy_port: u16) -> io::Result<Command> {
    let (home, ca) = (Path::new(RUN_FOLDER).join("home"), Path::new(RUN_FOLDER).join("ca.pem"));
    std::fs::DirBuilder::new().mode(0o700).create(&home)?;
    std::fs::write(&ca, &start.ca_pem)?;
    let mut command = Command::new(&start.program);
    if std::env::current_dir()? == Path::new(RUN_FOLDER) {
        command.current_dir(&home);
    }
    if start.has_workspace {
        // The folder's owner may not be the sandbox's user, and git would then refuse to read it.
        command.envs([
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "safe.directory"),
            ("GIT_CONFIG_VALUE_0", WORKSPACE),
        ]);
    }
    command
        .args(&start.arguments)
        .process_group(0)
        .env_remove("PWD")
        .env("HOME", home)
        .envs(PROXY_VARIABLES.map(|name| (name, format!("http://127.0.0.1:{proxy_port}"))))
        .envs(["no_proxy", "NO_PROXY"].map(|name| (name, "localhost,127.0.0.1,::1")))
        .env("NODE_USE_ENV_PROXY", "1")
        .envs(CA_VARIABLES.map(|name| (name, &ca)))
        .env("HB_CA_SPKI", &start.ca_spki)
        .envs(start.env.iter().cloned());
    Ok(command)
}

fn attach_pipes(command: &mut Command) -> io::Result<Pipes> {
    let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
    command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
    Ok(Pipes {
        stdin: pipe::Sender::from_owned_fd(OwnedFd::from(stdin.1))?,
        stdout: pipe::Receiver::from_owned_fd(OwnedFd::from(stdout.0))?,
        stderr: pipe::Receiver::from_owned_fd(OwnedFd::from(stderr.0))?,
    })
}

fn cannot_run(start: &Start, error: &io::Error) -> Unstarted {
    let program = start.program.to_string_lossy();
    let (status, next) = match error.kind() {
        io::ErrorKind::NotFound if program.contains(' ') => {
            (127, "give the program and its arguments as separate words, or use sh -c")
        }
        io::ErrorKind::NotFound => (
            127,
            "a sandbox has only the host's system folders, or the image's files: install the \
             program (or its interpreter) there, or bring it in with --work DIR",
        ),
        _ => (126, "check that it is a program, and that any user may execute it"),
    };
    Unstarted {
        status,
        cause: format!("cannot run {program:.200} in the sandbox: {error}"),
        next: next.into(),
    }
}
