//! The adapters on this machine: the user's own in `sites/`, and those of each folder in `sources/`.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use hb_api::{Code, Fault, Result, clip};
use hb_policy::decode_text;

use super::format::{Adapter, HELPER_FILE, MAX_BYTES};
use crate::disk::{display_path, read_prefix};
use crate::home::Home;

/// The source name of the user's own adapters.
pub const PRIVATE_SOURCE: &str = "private";

/// How many files and folders are examined in one source.
const MAX_ENTRIES: usize = 20_000;

/// How much code is kept for one source. A helper counts once for each adapter beside it.
const MAX_TOTAL_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Library {
    /// By name. An invalid file is listed under the name of its path, so that an adapter which it overrides does not
    /// run in its place.
    pub entries: BTreeMap<String, LibraryEntry>,
    /// The invalid files whose name is taken by an entry.
    shadowed: Vec<LibraryEntry>,
}

pub struct LibraryEntry {
    pub name: String,
    pub source: String,
    pub file: PathBuf,
    pub adapter: Result<Adapter, String>,
    /// The sources whose adapter of the same name this one overrides.
    pub overrides: Vec<String>,
}

impl Library {
    pub fn read(home: &Home) -> Self {
        let mut library = Self::default();
        library.add(PRIVATE_SOURCE, &home.sites());
        for (name, folder) in source_folders(home) {
            library.add(&name, &folder);
        }
        library
    }

    pub fn of_source(name: &str, folder: &Path) -> Self {
        let mut library = Self::default();
        library.add(name, folder);
        library
    }

    /// Finds an adapter by its name, with or without `.js`.
    pub fn find(&self, name: &str) -> Result<(&LibraryEntry, &Adapter)> {
        let name = name.trim();
        let entry = self.entries.get(name).or_else(|| self.entries.get(name.strip_suffix(".js")?));
        let entry = entry.ok_or_else(|| self.unknown(name))?;
        let adapter = entry.adapter.as_ref().map_err(|cause| {
            let message = format!("Cannot use {}: {cause}.", display_path(&entry.file));
            Fault::new(Code::Adapter, message, "Fix the file, or remove it.")
        })?;
        Ok((entry, adapter))
    }

    /// The valid adapters.
    pub fn working(&self) -> impl Iterator<Item = (&LibraryEntry, &Adapter)> {
        self.entries.values().filter_map(|entry| Some((entry, entry.adapter.as_ref().ok()?)))
    }

    /// The invalid files, each with the cause.
    pub fn broken(&self) -> impl Iterator<Item = (&LibraryEntry, &str)> {
        let all = self.entries.values().chain(&self.shadowed);
        all.filter_map(|entry| Some((entry, &**entry.adapter.as_ref().err()?)))
    }

    fn unknown(&self, name: &str) -> Fault {
        let wanted = clip(name, 100);
        let distance = |name: &str| match name.ends_with(&format!("/{wanted}")) {
            true => 0,
            false => strsim::osa_distance(name, &wanted),
        };
        let scored = self.working().map(|(entry, _)| (distance(&entry.name), &entry.name));
        let near = scored.min().filter(|(distance, _)| *distance <= 2 + wanted.len() / 8);
        let hint = near.map(|(_, name)| format!(" Did you mean {name}?")).unwrap_or_default();
        let next =
            "Find one with `hb site search`. `hb site list` also names the files that are broken.";
        Fault::new(Code::Usage, format!("There is no adapter \"{wanted}\".{hint}"), next)
    }

    fn add(&mut self, source: &str, root: &Path) {
        let mut found = walk(source, root);
        // Within a source, a valid file takes a name before an invalid one whose path gives the same name.
        found.sort_by(|a, b| (a.adapter.is_err(), &a.file).cmp(&(b.adapter.is_err(), &b.file)));
        for mut entry in found {
            let Some(first) = self.entries.get_mut(&entry.name) else {
                self.entries.insert(entry.name.clone(), entry);
                continue;
            };
            match entry.adapter {
                Ok(_) if first.source != source => first.overrides.push(entry.source),
                Ok(_) => {
                    entry.adapter = Err(format!("{} has the same name", display_path(&first.file)));
                    self.shadowed.push(entry);
                }
                Err(_) => self.shadowed.push(entry),
            }
        }
    }
}

/// The name and the folder of each git source. An earlier source overrides a later one.
pub fn source_folders(home: &Home) -> BTreeMap<String, PathBuf> {
    let items = fs::read_dir(home.sources()).into_iter().flatten().flatten();
    items
        .map(|item| (display_path(item.file_name().as_ref()), item.path()))
        .filter(|(name, path)| !name.starts_with('.') && name != PRIVATE_SOURCE && path.is_dir())
        .collect()
}

/// Reads each `.js` file below `root`. Symlinks are followed only in the user's own folder, since those of a
/// repository could point anywhere.
fn walk(source: &str, root: &Path) -> Vec<LibraryEntry> {
    let entry = |file: &Path, adapter: Result<Adapter, String>| LibraryEntry {
        name: adapter.as_ref().map_or_else(|_| name_of(root, file), |adapter| adapter.name.clone()),
        source: source.into(),
        file: file.into(),
        adapter,
        overrides: Vec::new(),
    };
    let mut found = Vec::new();
    let mut visited = HashSet::new();
    let (mut count, mut bytes) = (0, 0);
    let mut folders = Vec::from_iter(root.exists().then(|| root.to_owned()));
    while let Some(folder) = folders.pop() {
        let items = match fs::read_dir(&folder) {
            Ok(_) if !visited.insert(folder.canonicalize().unwrap_or_default()) => continue,
            Ok(items) => items,
            Err(error) => {
                found.push(entry(&folder, Err(format!("it cannot be read: {error}"))));
                continue;
            }
        };
        let helper = helper_in(source, &folder);
        for item in items.flatten() {
            let path = item.path();
            let name = item.file_name().to_string_lossy().into_owned();
            count += 1;
            if count > MAX_ENTRIES || bytes > MAX_TOTAL_BYTES {
                let mib = MAX_TOTAL_BYTES >> 20;
                let cause = format!(
                    "it has over {MAX_ENTRIES} files or {mib} MiB of adapters, and the rest were not read"
                );
                found.push(entry(root, Err(cause)));
                return found;
            }
            if name.starts_with('.') || name == "node_modules" || name == HELPER_FILE {
                continue;
            } else if path.is_dir() && !is_forbidden_link(source, &path) {
                folders.push(path);
            } else if name.ends_with(".js") {
                let adapter = content(source, &path).and_then(|bytes| {
                    let adapter = Adapter::parse(&bytes, &name_of(root, &path))?;
                    match &helper {
                        Some(helper) => adapter.with_helper(helper.as_ref()?),
                        None => Ok(adapter),
                    }
                });
                bytes += adapter.as_ref().map_or(0, |adapter| adapter.text.len());
                found.push(entry(&path, adapter));
            }
        }
    }
    found
}

/// The folder's helper, if it has one. An error is a clause about each adapter beside it.
fn helper_in(source: &str, folder: &Path) -> Option<Result<String, String>> {
    let file = folder.join(HELPER_FILE);
    file.symlink_metadata().ok()?;
    let text = content(source, &file).and_then(|bytes| match bytes.len() > MAX_BYTES {
        true => Err(format!("it is over {} KiB", MAX_BYTES >> 10)),
        false => decode_text(&bytes).map_err(|error| format!("{error}: save it as UTF-8")),
    });
    Some(text.map_err(|cause| format!("the {HELPER_FILE} beside it is broken: {cause}")))
}

fn is_forbidden_link(source: &str, path: &Path) -> bool {
    source != PRIVATE_SOURCE && path.is_symlink()
}

fn name_of(root: &Path, file: &Path) -> String {
    let path = display_path(file.strip_prefix(root).unwrap_or(file));
    path.strip_suffix(".js").unwrap_or(&path).into()
}

/// Reads one byte more than the limit, so that the parser reports a file that is too large.
fn content(source: &str, file: &Path) -> Result<Vec<u8>, String> {
    if is_forbidden_link(source, file) {
        return Err("it is a link".into());
    }
    read_prefix(file, MAX_BYTES as u64 + 1).map_err(|error| format!("it cannot be read: {error}"))
}
