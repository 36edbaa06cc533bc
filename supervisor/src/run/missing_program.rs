//! After a status of 127, names the option that brings in a program that the host has.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::shared_folder::Roots;
use crate::tools::{Tools, find_on_host, is_system};

/// A shell's status for a command that it cannot find.
pub(super) const NOT_FOUND_STATUS: u8 = 127;

/// A script can be long, and each word costs a search of the `PATH`.
const MAX_WORDS: usize = 200;

/// `shown` is what this run had. A shell does not say which program it missed, so each word of its script is tried.
pub(super) fn advice(
    argv: &[OsString],
    shown: &Tools<'_>,
    roots: &Roots,
    private: &[PathBuf],
) -> Option<String> {
    let text = argv.join(" ".as_ref()).to_string_lossy().into_owned();
    let words =
        text.split(|character: char| character.is_whitespace() || ";&|()`\"'".contains(character));
    let is_there = |path: &Path| is_system(path) || shown.has(path);
    let is_usable = |word: &str, program: &Path| {
        let is_on_path = word.starts_with('/')
            || is_system(program)
            || shown.program_folders.iter().any(|folder| program.starts_with(folder));
        is_on_path && is_there(program) && program.canonicalize().is_ok_and(|real| is_there(&real))
    };
    let is_in_system = |word: &str| {
        ["/usr/local/bin", "/usr/bin", "/bin"]
            .iter()
            .any(|folder| is_usable(word, &Path::new(folder).join(word)))
    };
    let program = words.take(MAX_WORDS).find_map(|word| {
        let program = if word.starts_with('/') {
            Some(word.into()).filter(|path: &PathBuf| is_program(path))
        } else {
            find_on_host(word)
        }?;
        (!is_usable(word, &program) && (word.starts_with('/') || !is_in_system(word)))
            .then_some(program)
    })?;
    let real = program.canonicalize().ok()?;
    let mut all = Tools::new(roots, private);
    all.add_toolchains();
    let missing = [&program, &real].into_iter().filter(|path| !is_system(path) && !all.has(path));
    let mut options: Vec<_> =
        missing.filter_map(|path| Some(format!("--mount {}", path.parent()?.display()))).collect();
    options.dedup();
    if options.is_empty() || all.has(&program) && !shown.has(&program) {
        options.insert(0, "--tools".into());
    }
    Some(format!(
        "this machine has {}, and the sandbox does not. To bring it in, give {}",
        program.display(),
        options.join(" ")
    ))
}

fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}
