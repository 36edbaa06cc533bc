//! Completes the sandbox and drops all privileges. This runs before the guest reads any input.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use rustix::io::Errno;
use rustix::mount::{MountFlags, mount, mount_remount};
use rustix::process::{self, DumpableBehavior, Gid, Signal, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::attempts::Source;
use crate::message::{DOWNLOADS, SCRATCH};

/// The parts of the sandbox that the guest sets up itself, because bubblewrap has no option for
/// them. A container engine needs none of this.
#[derive(Clone, Debug)]
pub(super) struct Setup {
    pub scratch_bytes: u64,
    /// Whether the scratch folders still lack their size, which an old bubblewrap cannot set.
    pub must_size_scratch: bool,
    pub uid: u32,
    pub gid: u32,
    /// Links that the workload must not replace.
    pub links: Vec<PathBuf>,
}

pub(super) struct Confined {
    /// Why there is no downloads folder. A security module may deny the capability to mount it.
    pub(super) downloads_error: Option<Errno>,
    /// The guest's `oom_score_adj`, which it can no longer open once it is confined.
    pub(super) oom_score: Option<File>,
    /// Shows the connections that are refused. It can no longer be opened either.
    pub(super) attempts: Option<Source>,
}

/// Applies `setup`, and verifies that this really is a sandbox. It must run before any other thread
/// exists.
pub(super) fn confine(setup: Option<Setup>) -> io::Result<Confined> {
    // The guest ends by killing all that it can see, so this check protects the host too.
    if !process::getpid().is_init() {
        return Err(io::Error::other(
            "this runs only as a sandbox's first process: use `hb-supervisor run`",
        ));
    }
    if let Some(found) = if_addrs::get_if_addrs()?.iter().find(|found| !found.is_loopback()) {
        return Err(io::Error::other(format!(
            "the sandbox has a network interface, {}",
            found.name
        )));
    }
    close_fds::set_fds_cloexec(3, &[]);
    let oom_score = File::options().read(true).write(true).open("/proc/self/oom_score_adj").ok();
    let mut downloads_error = None;
    let attempts = Source::open();
    let mut kept = CapabilitySet::empty();
    if let Some(Setup { scratch_bytes, must_size_scratch, uid, gid, links }) = setup {
        for folder in SCRATCH.into_iter().filter(|_| must_size_scratch) {
            let size = format!("size={scratch_bytes}");
            mount_remount(folder, MountFlags::NOSUID | MountFlags::NODEV, size).map_err(
                |error| io::Error::other(format!("cannot limit the size of {folder}: {error}")),
            )?;
        }
        links.iter().for_each(|link| super::mounts::pin_link(link));
        let options = CString::new(format!("size={scratch_bytes},mode=1777,uid={uid},gid={gid}"))?;
        let flags = MountFlags::NOEXEC | MountFlags::NOSUID | MountFlags::NODEV;
        downloads_error = mount("tmpfs", DOWNLOADS, "tmpfs", flags, options.as_c_str()).err();
        // This is the sandbox's own setting. A pod cannot change it, so there the guest keeps the
        // capability to bind the low ports. No program that it starts inherits that.
        if std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").is_err() {
            kept = thread::capabilities(None)?.permitted & CapabilitySet::NET_BIND_SERVICE;
        }
        drop_privileges(Uid::from_raw(uid), Gid::from_raw(gid), kept).map_err(|error| {
            io::Error::other(format!("cannot drop root in this user namespace: {error}"))
        })?;
    }
    crate::seccomp::apply().map_err(io::Error::other)?;
    if process::geteuid().is_root() || thread::capabilities(None)?.permitted != kept {
        return Err(io::Error::other("the sandbox's user has privileges"));
    }
    // The workload runs as the same user. This stops it from reading the guest's memory and file
    // descriptors.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok(Confined { downloads_error, oom_score, attempts })
}

fn drop_privileges(uid: Uid, gid: Gid, kept: CapabilitySet) -> rustix::io::Result<()> {
    for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        // This fails for bits that the kernel does not know, or if it is denied. That is harmless:
        // under `no_new_privs`, a capability in the bounding set can never be gained.
        let _ = thread::remove_capability_from_bounding_set(capability);
    }
    if process::geteuid().is_root() {
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )?;
    // Changing the user clears the parent-death signal.
    process::set_parent_process_death_signal(Some(Signal::KILL))
}
