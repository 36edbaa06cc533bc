//! The adapters on this machine: the person's own in `sites/`, and those of each folder in `sources/`.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use hb_browser::{Code, Fault, Result, clip};

use super::format::{Adapter, MAX_BYTES};
use crate::home::Home;
use crate::project::shown;

/// The source that the person's own adapters are said to have.
pub(crate) const PRIVATE: &str = "private";

/// The files and folders that are looked at in one source.
const MAX_ENTRIES: usize = 20_000;

#[derive(Default)]
pub(crate) struct Library {
    /// By name. A broken file stands under the name of its path, so that what it overrides does not run in its place.
    pub(crate) entries: BTreeMap<String, Entry>,
    /// The broken files that do not stand there, and the folders that cannot be read.
    pub(crate) passed_over: Vec<Entry>,
}

pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) source: String,
    pub(crate) file: PathBuf,
    pub(crate) adapter: Result<Adapter, String>,
    /// The sources that have this name too, and lose.
    pub(crate) overrides: Vec<String>,
}

impl Library {
    pub(crate) fn read(home: &Home) -> Self {
        let mut library = Self::default();
        library.add(PRIVATE, &home.sites());
        for (name, folder) in super::sources::folders(home) {
            library.add(&name, &folder);
        }
        library
    }

    pub(super) fn of_source(name: &str, folder: &Path) -> Self {
        let mut library = Self::default();
        library.add(name, folder);
        library
    }

    /// The adapter of this name, which may have been typed as its file's.
    pub(crate) fn find(&self, name: &str) -> Result<(&Entry, &Adapter)> {
        let name = name.trim();
        let entry = self.entries.get(name).or_else(|| self.entries.get(name.strip_suffix(".js")?));
        let entry = entry.ok_or_else(|| self.unknown(name))?;
        let adapter = entry.adapter.as_ref().map_err(|why| {
            let message = format!("Cannot use {}: {why}.", shown(&entry.file));
            Fault::new(Code::Adapter, message, "Mend the file, or remove it.")
        })?;
        Ok((entry, adapter))
    }

    pub(crate) fn working(&self) -> impl Iterator<Item = (&Entry, &Adapter)> {
        self.entries.values().filter_map(|entry| Some((entry, entry.adapter.as_ref().ok()?)))
    }

    pub(crate) fn broken(&self) -> impl Iterator<Item = (&Entry, &str)> {
        let all = self.entries.values().chain(&self.passed_over);
        all.filter_map(|entry| Some((entry, &**entry.adapter.as_ref().err()?)))
    }

    fn unknown(&self, name: &str) -> Fault {
        let wanted = clip(name, 100);
        let scored = self.working().map(|(it, _)| {
            (
                if it.name.ends_with(&format!("/{wanted}")) {
                    0
                } else {
                    strsim::osa_distance(&it.name, &wanted)
                },
                &it.name,
            )
        });
        let near = scored.min().filter(|(distance, _)| *distance <= 2 + wanted.len() / 8);
        let hint = near.map(|(_, name)| format!(" Did you mean {name}?")).unwrap_or_default();
        let next =
            "Find one with `hb site search`. `hb site list` also names the files that are broken.";
        Fault::new(Code::Usage, format!("There is no adapter \"{wanted}\".{hint}"), next)
    }

    fn add(&mut self, source: &str, root: &Path) {
        let mut found = walk(source, root);
        // Within a source, a file that works goes before one that is only named so by its path.
        found.sort_by(|a, b| (a.adapter.is_err(), &a.file).cmp(&(b.adapter.is_err(), &b.file)));
        for mut entry in found {
            let Some(first) = self.entries.get_mut(&entry.name) else {
                self.entries.insert(entry.name.clone(), entry);
                continue;
            };
            match entry.adapter {
                Ok(_) if first.source != source => first.overrides.push(entry.source),
                Ok(_) => {
                    entry.adapter = Err(format!("{} has the same name", shown(&first.file)));
                    self.passed_over.push(entry);
                }
                Err(_) => self.passed_over.push(entry),
            }
        }
    }
}

/// Each `.js` file below `root`. Links are followed only among the person's own, since a repository's may lead anywhere.
fn walk(source: &str, root: &Path) -> Vec<Entry> {
    let entry = |file: &Path, adapter: Result<Adapter, String>| Entry {
        name: adapter.as_ref().map_or_else(|_| name_of(root, file), |it| it.name.clone()),
        source: source.into(),
        file: file.into(),
        adapter,
        overrides: Vec::new(),
    };
    let (mut found, mut seen, mut count) = (Vec::new(), HashSet::new(), 0);
    let mut folders = Vec::from_iter(root.exists().then(|| root.to_owned()));
    while let Some(folder) = folders.pop() {
        let inside = match fs::read_dir(&folder) {
            Ok(_) if !seen.insert(folder.canonicalize().unwrap_or_default()) => continue,
            Ok(inside) => inside,
            Err(error) => {
                found.push(entry(&folder, Err(format!("it cannot be read: {error}"))));
                continue;
            }
        };
        for item in inside.flatten() {
            let (path, name) = (item.path(), item.file_name().to_string_lossy().into_owned());
            count += 1;
            if count > MAX_ENTRIES {
                let why = format!("it has over {MAX_ENTRIES} files, and the rest were not read");
                found.push(entry(root, Err(why)));
                return found;
            }
            let is_barred = source != PRIVATE && path.is_symlink();
            if name.starts_with('.') || name == "node_modules" {
                continue;
            } else if path.is_dir() && !is_barred {
                folders.push(path);
            } else if name.ends_with(".js") {
                let bytes = if is_barred { Err("it is a link".into()) } else { content(&path) };
                found.push(entry(
                    &path,
                    bytes.and_then(|it| Adapter::parse(&it, &name_of(root, &path))),
                ));
            }
        }
    }
    found
}

fn name_of(root: &Path, file: &Path) -> String {
    let path = shown(file.strip_prefix(root).unwrap_or(file));
    path.strip_suffix(".js").unwrap_or(&path).into()
}

fn content(file: &Path) -> Result<Vec<u8>, String> {
    // Opening a pipe would wait for a writer.
    if !file.is_file() {
        return Err("it is no plain file".into());
    }
    let mut bytes = Vec::new();
    let read =
        File::open(file).and_then(|it| it.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| format!("it cannot be read: {error}"))
}
