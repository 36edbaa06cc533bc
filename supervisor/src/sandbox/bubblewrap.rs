//! The back end that runs this host's programs, and needs no daemon.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use hb_guest::message::{RUN_FOLDER, WORKSPACE};
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::hidden::{self, Hidden};
use super::{GUEST, LAST_WORDS_BYTES, Pipe, Plan};
use crate::failure::Failure;

const SYSTEM_FOLDERS: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// What programs need of `/etc` in order to run. The rest may hold secrets, and stays out.
const ETC: &[&str] = &[
    "alternatives",
    "ca-certificates/extracted",
    "chromium.d",
    "crypto-policies",
    "fonts",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "os-release",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "services",
    "ssl/certs",
    "ssl/openssl.cnf",
];

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Default)]
pub(crate) struct Bubblewrap {
    process: Option<Child>,
}

impl Bubblewrap {
    /// bubblewrap dies with the thread that started it, so this must run on the main thread.
    pub(super) fn start(&mut self, plan: &Plan) -> Result<Pipe, Failure> {
        let program = find_bwrap().ok_or_else(|| {
            let next = "install it (`apt install bubblewrap`, `dnf install bubblewrap`), or use Docker with --image";
            Failure::new("bubblewrap is not installed: there is no bwrap on the PATH", next)
        })?;
        let failed =
            |error| Failure::new(format!("cannot start {}: {error}", program.display()), help(""));
        let mut command = Arguments::new(&program, plan).map_err(failed)?;
        let process = self.process.insert(command.command.spawn().map_err(failed)?);
        let pipes = process.stdout.take().zip(process.stdin.take());
        let (from, to) = pipes.ok_or_else(|| failed(io::ErrorKind::BrokenPipe.into()))?;
        Ok(tokio::io::join(Box::new(from), Box::new(to)))
    }

    pub(super) async fn remove(self) -> Vec<u8> {
        let mut last_words = Vec::new();
        let Some(mut process) = self.process else { return last_words };
        // The guest ends with the link, and bubblewrap once the whole namespace is empty.
        if timeout(Duration::from_millis(300), process.wait()).await.is_err() {
            let _ = process.kill().await;
        }
        if let Some(stderr) = process.stderr.take() {
            let mut stderr = stderr.take(LAST_WORDS_BYTES as u64);
            let _ = timeout(Duration::from_millis(500), stderr.read_to_end(&mut last_words)).await;
        }
        last_words
    }
}

/// The next step, for what bubblewrap said.
pub(super) fn help(said: &str) -> &'static str {
    if ["namespace", "uid map", "RTM_NEWADDR", "not permitted"]
        .iter()
        .any(|sign| said.contains(sign))
    {
        "bubblewrap needs user namespaces, and they seem to be turned off. Set the sysctls \
         user.max_user_namespaces above 0 and kernel.unprivileged_userns_clone to 1; on Ubuntu, give \
         bwrap an AppArmor profile that allows `userns`. Or use Docker with --image"
    } else {
        "check that `bwrap --version` is 0.5 or later, or use Docker with --image"
    }
}

/// A relative entry in the PATH would run whatever a cloned project calls `bwrap`.
fn find_bwrap() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| PATH.into());
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join("bwrap")).find(|program| program.is_file())
}

struct Arguments {
    command: Command,
    /// Files in memory that bubblewrap inherits, reads and closes.
    inherited: Vec<File>,
}

impl Arguments {
    fn new(program: &Path, plan: &Plan) -> io::Result<Self> {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", PATH).env("LANG", "C.UTF-8");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Ctrl-C is for the supervisor, which passes it on.
        command.process_group(0).kill_on_drop(true);
        command.args([
            "--unshare-net",
            "--unshare-pid",
            "--unshare-ipc",
            "--unshare-uts",
            "--unshare-cgroup-try",
        ]);
        command.args([
            "--as-pid-1",
            "--new-session",
            "--die-with-parent",
            "--hostname",
            "hb",
            "--cap-drop",
            "ALL",
        ]);
        // A user namespace would map the workload to the real root, who owns /dev/null and much of
        // /proc. So for root there is none, and the guest changes its user before all else.
        let as_root = rustix::process::geteuid().is_root();
        if as_root {
            for capability in ["CAP_SETUID", "CAP_SETGID", "CAP_SETPCAP"] {
                command.args(["--cap-add", capability]);
            }
        } else {
            command.arg("--unshare-user");
        }
        let mut arguments = Self { command, inherited: Vec::new() };
        let filter =
            arguments.inherit(&hb_guest::seccomp::for_bubblewrap().map_err(io::Error::other)?)?;
        arguments.command.args(["--seccomp", &filter]);
        arguments.mount(plan)?;
        arguments.command.args(["--remount-ro", "/", "--chdir", RUN_FOLDER, "--", GUEST, "guest"]);
        if as_root {
            arguments.command.args([plan.user.0.to_string(), plan.user.1.to_string()]);
        }
        Ok(arguments)
    }

    fn mount(&mut self, plan: &Plan) -> io::Result<()> {
        let mut shown = Vec::new();
        for folder in SYSTEM_FOLDERS {
            if let Ok(target) = std::fs::read_link(folder) {
                self.command.arg("--symlink").arg(target).arg(folder);
            } else if Path::new(folder).exists() {
                shown.push(PathBuf::from(folder));
            }
        }
        shown.extend(
            ETC.iter().map(|name| Path::new("/etc").join(name)).filter(|path| path.exists()),
        );
        for path in &shown {
            self.bind(path, path);
        }
        self.cover(Path::new("/"), &hidden::in_system_folders(&shown, &plan.private_paths), plan);

        let (uid, gid) = plan.user;
        for (path, text) in [
            ("/etc/passwd", format!("hb:x:{uid}:{gid}::{RUN_FOLDER}/home:/bin/sh\n")),
            ("/etc/group", format!("hb:x:{gid}:\n")),
            ("/etc/hosts", "127.0.0.1 localhost hb\n::1 localhost\n".into()),
        ] {
            let file = self.inherit(text.as_bytes())?;
            self.command.args(["--perms", "0644", "--file", &file, path]);
        }
        self.command.args(["--proc", "/proc", "--dev", "/dev", "--dir", "/run"]);
        for scratch in ["/tmp", "/dev/shm", RUN_FOLDER] {
            self.command.args(["--perms", "1777", "--tmpfs", scratch]);
        }
        self.bind(&plan.guest, Path::new(GUEST));
        if let Some(work) = &plan.work {
            self.bind(&work.folder, Path::new(WORKSPACE));
            self.cover(Path::new(WORKSPACE), &work.hidden, plan);
        }
        Ok(())
    }

    fn bind(&mut self, source: &Path, target: &Path) {
        // Left to itself, bubblewrap makes missing parents that only their owner can enter.
        if let Some(parent) = target.parent().filter(|parent| parent.parent().is_some()) {
            self.command.arg("--dir").arg(parent);
        }
        self.command.arg("--ro-bind").arg(source).arg(target);
    }

    fn cover(&mut self, root: &Path, hidden: &[Hidden], plan: &Plan) {
        for Hidden { path, is_folder } in hidden {
            let path = root.join(path);
            if *is_folder {
                self.command.arg("--tmpfs").arg(&path).arg("--remount-ro").arg(&path);
            } else {
                self.command.arg("--ro-bind").arg(plan.blank()).arg(&path);
            }
        }
    }

    /// Puts `bytes` where bubblewrap can read them, and gives the descriptor's number.
    fn inherit(&mut self, bytes: &[u8]) -> io::Result<String> {
        let mut file = File::from(memfd_create("hb", MemfdFlags::empty())?);
        file.write_all(bytes)?;
        file.rewind()?;
        let number = file.as_raw_fd().to_string();
        self.inherited.push(file);
        Ok(number)
    }
}
