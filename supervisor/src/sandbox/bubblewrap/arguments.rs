//! bubblewrap's command line: what a sandbox of the host's programs consists of.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use hb_guest::message::{Access, DOWNLOADS, HOSTNAME, RUN_FOLDER, SCRATCH};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use tokio::process::Command;

use crate::sandbox::hidden::{self, Hidden};
use crate::sandbox::{GUEST, Plan};
use crate::shown::{Mount, Source};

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

/// Without it, a browser reads every font at each start.
const FONT_CACHE: &str = "/var/cache/fontconfig";

pub(super) const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(super) struct Arguments {
    pub(super) command: Command,
    /// What bubblewrap inherits.
    inherited: Vec<OwnedFd>,
}

impl Arguments {
    /// bubblewrap names its child on `info`, and lets it go on once `gate` has ended.
    pub(super) fn new(
        program: &Path,
        plan: &Plan,
        info: OwnedFd,
        gate: OwnedFd,
    ) -> io::Result<Self> {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", PATH).env("LANG", "C.UTF-8").kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.args(
            ["net", "pid", "ipc", "uts", "cgroup-try"].map(|kind| format!("--unshare-{kind}")),
        );
        command.args(["--as-pid-1", "--new-session", "--die-with-parent", "--hostname", HOSTNAME]);
        let mut arguments = Self { command, inherited: Vec::new() };
        let info = arguments.inherit(info)?;
        arguments.command.args(["--info-fd", &info, "--cap-drop", "ALL"]);
        let links = plan.work.as_ref().map_or(&[][..], |work| &work.links);
        // The guest finishes the sandbox with these, and gives them up before it reads a byte.
        let mut capabilities = vec!["CAP_SYS_ADMIN", "CAP_NET_ADMIN", "CAP_SETPCAP"];
        // A user namespace would map the workload to the real root, who owns /dev/null and much of
        // /proc. So for root there is none, and the guest changes its user.
        if rustix::process::geteuid().is_root() {
            capabilities.extend(["CAP_SETUID", "CAP_SETGID"]);
            // The links may be in folders that only their owner can enter.
            capabilities.extend((!links.is_empty()).then_some("CAP_DAC_OVERRIDE"));
        } else {
            let gate = arguments.inherit(gate)?;
            arguments.command.args(["--unshare-user", "--userns-block-fd", &gate]);
        }
        arguments.command.args(capabilities.into_iter().flat_map(|name| ["--cap-add", name]));
        arguments.mount(plan)?;
        arguments.command.args(["--remount-ro", "/", "--chdir", RUN_FOLDER, "--", GUEST, "guest"]);
        let set_up = [plan.limits.scratch, plan.user.0.into(), plan.user.1.into()];
        arguments.command.args(set_up.map(|number| number.to_string())).args(links);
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
        let settings = ETC.iter().map(|name| Path::new("/etc").join(name));
        shown.extend(settings.chain([FONT_CACHE.into()]).filter(|path| path.exists()));
        for path in &shown {
            self.bind(path, path);
        }
        for Hidden { path, is_folder } in hidden::in_system_folders(&shown, &plan.private_paths) {
            let nothing = Source::Host("/dev/null".into(), Access::ReadOnly);
            let source = if is_folder { Source::EmptyFolder } else { nothing };
            self.add(&Mount { target: Path::new("/").join(path), source });
        }

        let (uid, gid) = plan.user;
        for (path, text) in [
            ("/etc/passwd", format!("hb:x:{uid}:{gid}::{RUN_FOLDER}/home:/bin/sh\n")),
            ("/etc/group", format!("hb:x:{gid}:\n")),
            ("/etc/hosts", format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n")),
            ("/etc/resolv.conf", "nameserver 127.0.0.1\n".into()),
        ] {
            let mut file = File::from(memfd_create("hb", MemfdFlags::CLOEXEC)?);
            file.write_all(text.as_bytes()).and_then(|()| file.rewind())?;
            let file = self.inherit(file.into())?;
            self.command.args(["--perms", "0644", "--file", &file, path]);
        }
        self.command
            .args(["--proc", "/proc", "--dev", "/dev", "--dir", "/run", "--dir", DOWNLOADS]);
        let size = plan.limits.scratch.to_string();
        for folder in SCRATCH {
            self.command.args(["--perms", "1777", "--size", &size, "--tmpfs", folder]);
        }
        self.command.args(["--remount-ro", "/dev"]);
        self.bind(&plan.guest, Path::new(GUEST));
        plan.work.iter().flat_map(|work| &work.mounts).for_each(|mount| self.add(mount));
        Ok(())
    }

    fn bind(&mut self, source: &Path, target: &Path) {
        // Left to itself, bubblewrap makes missing parents that only their owner can enter.
        if let Some(parent) = target.parent().filter(|parent| parent.parent().is_some()) {
            self.command.arg("--dir").arg(parent);
        }
        self.command.arg("--ro-bind").arg(source).arg(target);
    }

    fn add(&mut self, Mount { target, source }: &Mount) {
        match source {
            Source::Host(path, Access::Writable) => self.command.arg("--bind").arg(path),
            Source::Host(path, Access::ReadOnly) => self.command.arg("--ro-bind").arg(path),
            Source::EmptyFolder => self.command.arg("--tmpfs").arg(target).arg("--remount-ro"),
        }
        .arg(target);
    }

    /// Gives the descriptor's number.
    fn inherit(&mut self, fd: OwnedFd) -> io::Result<String> {
        fcntl_setfd(&fd, FdFlags::empty())?;
        let number = fd.as_raw_fd().to_string();
        self.inherited.push(fd);
        Ok(number)
    }
}
