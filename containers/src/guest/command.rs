//! The command line of `hb-guest`. Only hb writes it, so it has no options and no help.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use super::confine::Setup;
use super::{pod, probe, refusals, run_sandbox};
use crate::link::Distance;

/// A supervisor works only with a guest that has this version. It begins each command that has a link.
///
/// Builds between two releases differ in the checksum of the files that define the protocol.
pub fn version() -> String {
    let files = [
        include_str!("../message.rs"),
        include_str!("../folders.rs"),
        include_str!("../link/frame.rs"),
    ];
    let bytes = files.into_iter().flat_map(str::bytes);
    let checksum = bytes.fold(0_u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    format!("{}+{checksum:08x}", env!("CARGO_PKG_VERSION"))
}

/// Runs `hb-guest` with this process's arguments. Its stderr reaches the supervisor.
pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let words: Vec<_> = arguments.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let own = version();
    let result = match words.as_slice() {
        ["serve" | "join", version, ..] if *version != own => Err(io::Error::other(format!(
            "this is version {own}, but the supervisor is version {version}, and both must be the same"
        ))),
        ["serve", _, "container"] => run_sandbox(None, Distance::Near),
        ["serve", _, "remote"] => run_sandbox(None, Distance::Far),
        ["serve", _, "bubblewrap", ..] => setup_from(&arguments)
            .ok_or_else(unknown)
            .and_then(|setup| run_sandbox(Some(setup), Distance::Near)),
        ["pod"] => pod::enter().and_then(|setup| run_sandbox(Some(setup), Distance::Far)),
        ["hold"] => pod::hold(),
        ["join", _] => pod::join(),
        ["install", path] => std::fs::copy("/proc/self/exe", path).map(drop),
        ["install-seccomp-profile", path] => pod::install_seccomp_profile(path.as_ref()),
        ["refusals", port] => return refusals::main(port),
        ["probe"] => return probe::main(),
        ["--version"] => {
            println!("hb-guest {own}");
            Ok(())
        }
        _ => Err(unknown()),
    };
    result.map_or_else(
        |error| {
            eprintln!("hb-guest: {error}");
            ExitCode::from(125)
        },
        |()| ExitCode::SUCCESS,
    )
}

fn setup_from(arguments: &[OsString]) -> Option<Setup> {
    let [_, _, _, sizing, scratch_bytes, uid, gid, links @ ..] = arguments else { return None };
    Some(Setup {
        scratch_bytes: scratch_bytes.to_str()?.parse().ok()?,
        must_size_scratch: sizing == "unsized",
        uid: uid.to_str()?.parse().ok()?,
        gid: gid.to_str()?.parse().ok()?,
        links: links.iter().map(PathBuf::from).collect(),
    })
}

fn unknown() -> io::Error {
    io::Error::other("this is the first process of hb's sandboxes: use `hb-supervisor run`")
}
