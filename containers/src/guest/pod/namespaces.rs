//! Turns a pod's container into a sandbox, whatever the cluster's network plugin does.

use std::ffi::{CString, OsStr};
use std::fmt::Display;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::mount::{MountFlags, mount, mount_bind, mount_remount};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType};
use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;

use crate::guest::confine::Setup;
use crate::message::{DOWNLOADS, HOSTNAME, NO_NAMESPACES, PodSetup};

/// Returns what is left to do, as it is under bubblewrap.
pub(super) fn enter(setup: &PodSetup) -> io::Result<Setup> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    let denied = |error: io::Error| io::Error::other(format!("{NO_NAMESPACES}: {error}"));
    unshare(uid, gid).and_then(|()| raise_loopback()).map_err(denied)?;
    make_all_read_only().map_err(denied)?;
    let scratch_bytes = setup.scratch_bytes;
    let options = CString::new(format!("size={scratch_bytes},mode=1777"))?;
    let tmpfs = |folder: &Path| {
        mount("tmpfs", folder, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, options.as_c_str())
            .map_err(|error| cannot_mount(folder, error))
    };
    // sysfs still describes the pod's network.
    for folder in ["/sys/class/net", "/sys/devices/virtual/net"]
        .map(Path::new)
        .into_iter()
        .filter(|folder| folder.is_dir())
    {
        tmpfs(folder).and_then(|()| make_read_only(folder))?;
    }
    // The downloads folder is mounted over this later, which hides the files' sources.
    tmpfs(DOWNLOADS.as_ref())?;
    let users = [setup.user.as_bytes(), &fs::read("/etc/passwd").unwrap_or_default()].concat();
    let files = setup.files.iter().map(|(path, content)| (path.as_path(), content));
    for (number, (path, content)) in files.chain([("/etc/passwd".as_ref(), &users)]).enumerate() {
        // The image is read-only, so only a file that it has can be replaced.
        if path.is_file() {
            let source = Path::new(DOWNLOADS).join(number.to_string());
            fs::write(&source, content)?;
            mount_bind(source, path).map_err(|error| cannot_mount(path, error))?;
            make_read_only(path)?;
        }
    }
    // One may be inside another.
    setup
        .scratch
        .iter()
        .try_for_each(|folder| fs::create_dir_all(folder).and_then(|()| tmpfs(folder)))?;
    for (alias, folder) in &setup.aliases {
        fs::create_dir_all(folder)?;
        mount_bind(folder, alias).map_err(|error| cannot_mount(alias, error))?;
    }
    // The old working directory may be under a new mount.
    std::env::set_current_dir(std::env::current_dir()?)?;
    Ok(Setup { scratch_bytes, must_size_scratch: false, uid, gid, links: Vec::new() })
}

#[expect(deprecated, reason = "only `UnshareFlags::FILES` is unsafe")]
fn unshare(uid: u32, gid: u32) -> io::Result<()> {
    use UnshareFlags as New;
    rustix::thread::unshare(New::NEWUSER | New::NEWNET | New::NEWNS | New::NEWIPC | New::NEWUTS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
    Ok(rustix::system::sethostname(HOSTNAME.as_bytes())?)
}

/// Sends the kernel an `RTM_NEWLINK` that sets `IFF_UP` on interface 1.
fn raise_loopback() -> io::Result<()> {
    const NEW_LINK: u16 = 16;
    const REQUEST_AND_ACK: u16 = 5;
    let header =
        [&32_u32.to_ne_bytes()[..], &NEW_LINK.to_ne_bytes(), &REQUEST_AND_ACK.to_ne_bytes()];
    // The sequence number, the sender, the family, the interface, its flags, and which of them to change.
    let rest = [0_u32, 0, 0, 1, 1, 1].map(u32::to_ne_bytes);
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(&socket, &[header.concat(), rest.concat()].concat(), SendFlags::empty())?;
    let mut reply = [0; 20];
    rustix::net::recv(&socket, &mut reply, RecvFlags::empty())?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

/// A runtime backs an image's volumes and the termination log with the node's disk.
fn make_all_read_only() -> io::Result<()> {
    let mounts = fs::read("/proc/self/mountinfo")?;
    let rows = mounts.split(|byte| *byte == b'\n');
    let points = rows.filter_map(|row| row.split(|byte| *byte == b' ').nth(4)).map(unescape);
    let is_needed = |path: &Path| path.starts_with("/proc") || path == Path::new("/dev/pts");
    // The workload cannot reach a mount that the guest cannot.
    let is_writable = |path: &Path| {
        statvfs(path).is_ok_and(|found| !found.f_flag.contains(StatVfsMountFlags::RDONLY))
    };
    points
        .filter(|path| !is_needed(path) && is_writable(path))
        .try_for_each(|path| make_read_only(&path))
}

fn make_read_only(path: &Path) -> io::Result<()> {
    // These are locked in a user namespace, so they must be repeated. Both types have the same bits for them.
    let kept = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    let kept = MountFlags::from_bits_retain(statvfs(path)?.f_flag.bits() as u32) & kept;
    mount_remount(path, MountFlags::BIND | MountFlags::RDONLY | kept, "")
        .map_err(|error| cannot_mount(path, error))
}

/// The kernel writes a space, a tab, a line end and a backslash in octal.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte: u8, digit| byte << 3 | (digit & 7)));
        bytes.extend(rest);
    }
    OsStr::from_bytes(&bytes).into()
}

fn cannot_mount(path: &Path, error: impl Display) -> io::Error {
    io::Error::other(format!("cannot mount {}: {error}", path.display()))
}
