//! What the guest does before it reads a byte: it finishes the sandbox, and gives up every privilege.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use rustix::io::Errno;
use rustix::mount::{MountFlags, mount};
use rustix::process::{self, DumpableBehavior, Gid, Signal, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::message::DOWNLOADS;

/// What a container engine does itself, and bubblewrap has no option for.
#[derive(Clone, Debug)]
pub struct SetUp {
    pub downloads_bytes: u64,
    pub uid: u32,
    pub gid: u32,
    /// Links that the workload must not replace.
    pub links: Vec<PathBuf>,
}

pub(super) struct Confined {
    /// Why there is no downloads folder. A security module may deny the capability to mount it.
    pub(super) no_downloads: Option<Errno>,
    /// Once the guest is confined, it can no longer open this file of its own.
    pub(super) oom_score: Option<File>,
}

/// It also checks that this really is a sandbox. No other thread exists yet.
pub(super) fn confine(set_up: Option<SetUp>) -> io::Result<Confined> {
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
    let mut no_downloads = None;
    if let Some(SetUp { downloads_bytes, uid, gid, links }) = set_up {
        links.iter().for_each(|link| super::mounts::pin_link(link));
        let options =
            CString::new(format!("size={downloads_bytes},mode=1777,uid={uid},gid={gid}"))?;
        let flags = MountFlags::NOEXEC | MountFlags::NOSUID | MountFlags::NODEV;
        no_downloads = mount("tmpfs", DOWNLOADS, "tmpfs", flags, options.as_c_str()).err();
        // This is the sandbox's own setting. If it fails, that shows when a low port is bound.
        let _ = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
        give_up_privileges(Uid::from_raw(uid), Gid::from_raw(gid)).map_err(|error| {
            io::Error::other(format!("cannot give up root in this user namespace: {error}"))
        })?;
        crate::seccomp::apply().map_err(io::Error::other)?;
    }
    if process::geteuid().is_root() || !thread::capabilities(None)?.permitted.is_empty() {
        return Err(io::Error::other("the sandbox's user has privileges"));
    }
    // The workload has the same user. This keeps it from the guest's memory and descriptors.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok(Confined { no_downloads, oom_score })
}

fn give_up_privileges(uid: Uid, gid: Gid) -> rustix::io::Result<()> {
    for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        // This fails past the kernel's last one, or if it is denied. With no new privileges, what
        // stays in this set can never be gained.
        let _ = thread::remove_capability_from_bounding_set(capability);
    }
    if process::geteuid().is_root() {
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    // Changing the user has cleared it.
    process::set_parent_process_death_signal(Some(Signal::KILL))
}
