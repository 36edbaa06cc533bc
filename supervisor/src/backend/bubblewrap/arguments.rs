//! Translates a spec and its mounts into bubblewrap's command line.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::process::Stdio;

use hb_guest::guest::version;
use hb_guest::message::{Access, GUEST_PATH, HOSTNAME, RUN_FOLDER};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use tokio::process::Command;

use super::Program;
use crate::spec::{Mount, SandboxSpec, Source};

pub(super) const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(super) struct Arguments {
    pub(super) command: Command,
    /// The file descriptors that bubblewrap inherits. They must stay open until it has started.
    inherited: Vec<OwnedFd>,
}

impl Arguments {
    /// bubblewrap writes its child's process id to `info`.
    ///
    /// With `user_map_done`, it creates a user namespace, and waits until that pipe closes.
    pub(super) fn new(
        program: &Program,
        spec: &SandboxSpec,
        mounts: &[Mount],
        info: OwnedFd,
        user_map_done: Option<OwnedFd>,
    ) -> io::Result<Self> {
        let mut command = Command::new(&program.path);
        command.env_clear().env("PATH", PATH).env("LANG", "C.UTF-8").kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.args(
            ["net", "pid", "ipc", "uts", "cgroup-try"].map(|kind| format!("--unshare-{kind}")),
        );
        command.args(["--as-pid-1", "--new-session", "--die-with-parent", "--hostname", HOSTNAME]);
        let mut arguments = Self { command, inherited: Vec::new() };
        let info = arguments.inherit(info)?;
        arguments.command.args(["--info-fd", &info, "--cap-drop", "ALL"]);

        let links: Vec<_> = spec.shares.iter().flat_map(|share| &share.pinned_links).collect();
        // The guest completes the sandbox with these, and drops them before it reads any input.
        let mut capabilities = vec!["CAP_SYS_ADMIN", "CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_SETPCAP"];
        if let Some(pipe) = user_map_done {
            let pipe = arguments.inherit(pipe)?;
            arguments.command.args(["--unshare-user", "--userns-block-fd", &pipe]);
        } else {
            capabilities.extend(["CAP_SETUID", "CAP_SETGID"]);
            // The links may be in folders that only their owner can enter.
            capabilities.extend((!links.is_empty()).then_some("CAP_DAC_OVERRIDE"));
        }
        arguments.command.args(capabilities.into_iter().flat_map(|name| ["--cap-add", name]));

        arguments
            .add_mounts(mounts, program.can_size_tmpfs.then_some(spec.limits.scratch_bytes))?;
        arguments.command.args([
            "--chdir",
            RUN_FOLDER,
            "--",
            GUEST_PATH,
            "serve",
            &version(),
            "bubblewrap",
        ]);
        arguments.command.arg(if program.can_size_tmpfs { "sized" } else { "unsized" });
        let setup = [spec.limits.scratch_bytes, spec.user.uid.into(), spec.user.gid.into()];
        arguments.command.args(setup.map(|number| number.to_string())).args(links);
        Ok(arguments)
    }

    fn add_mounts(&mut self, mounts: &[Mount], scratch_bytes: Option<u64>) -> io::Result<()> {
        let size = scratch_bytes.map(|bytes| ["--size".into(), bytes.to_string()]);
        let mut mounted = HashMap::new();
        // In the plan's order, no mount covers a folder that was made for an earlier one.
        let mut made_parents = HashSet::from([Path::new("/")]);
        let mut read_only_at_end = vec![Path::new("/")];
        for Mount { target, source } in mounts {
            let is_in_bind = matches!(
                target.ancestors().find_map(|folder| mounted.get(folder)),
                Some(&&Source::Bind(..))
            );
            // bubblewrap would create missing parents with a mode that only their owner can enter.
            if let Some(parent) =
                target.parent().filter(|parent| !is_in_bind && made_parents.insert(parent))
            {
                self.command.arg("--dir").arg(parent);
            }
            mounted.insert(target.as_path(), source);
            match source {
                Source::Bind(path, Access::Writable) => self.command.arg("--bind").arg(path),
                Source::Bind(path, Access::ReadOnly) => self.command.arg("--ro-bind").arg(path),
                Source::Symlink(destination) => self.command.arg("--symlink").arg(destination),
                Source::File(content) => {
                    let file = self.inherit(memory_file(content)?)?;
                    let option = if is_in_bind { "--ro-bind-data" } else { "--file" };
                    self.command.args(["--perms", "0644", option, &file])
                }
                Source::EmptyFolder => {
                    read_only_at_end.push(target);
                    self.command.arg("--tmpfs")
                }
                Source::Scratch => self
                    .command
                    .args(["--perms", "1777"])
                    .args(size.iter().flatten())
                    .arg("--tmpfs"),
                // bubblewrap has no option for `noexec`, so the guest mounts this one.
                Source::Downloads => self.command.arg("--dir"),
                Source::Proc => self.command.arg("--proc"),
                Source::Devices => {
                    read_only_at_end.push(target);
                    self.command.arg("--dev")
                }
            }
            .arg(target);
        }
        for folder in read_only_at_end {
            self.command.arg("--remount-ro").arg(folder);
        }
        Ok(())
    }

    /// Lets bubblewrap inherit `fd`, and returns its number.
    fn inherit(&mut self, fd: OwnedFd) -> io::Result<String> {
        fcntl_setfd(&fd, FdFlags::empty())?;
        let number = fd.as_raw_fd().to_string();
        self.inherited.push(fd);
        Ok(number)
    }
}

fn memory_file(content: &[u8]) -> io::Result<OwnedFd> {
    let mut file = File::from(memfd_create("hb", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file.into())
}
