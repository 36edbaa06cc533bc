//! Saves what a sandbox left in its downloads folder. Every name and size comes from the guest.
//!
//! Each file and folder is made new, below a folder that is held open. So nothing that is there
//! already is followed, entered or replaced. A file is written as `NAME.part`, and gets its real name
//! only once it is whole.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hb_guest::downloads::{Entry, MAX_DEPTH, MAX_ENTRIES};
use hb_guest::message::{self, MAX_REPORT_BYTES};
use hb_policy::inert;
use indicatif::BinaryBytes;
use rustix::fs::{
    Access, AtFlags, Mode, OFlags, RenameFlags, linkat, mkdirat, openat, renameat_with, unlinkat,
};
use rustix::io::Errno;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use crate::failure::Failure;
use crate::shown::{Way, runs_by_itself};

/// How long the guest may keep the supervisor waiting in all, and what each byte and entry adds to that.
const PATIENCE: Duration = Duration::from_secs(5);
const PER_BYTE: Duration = Duration::from_nanos(250);
const PER_ENTRY: Duration = Duration::from_millis(2);

/// Later ones are not named.
const MAX_NOTICES: usize = 20;

/// The numbers that each name tries. Later ones are counted for all names together.
const FIRST_NUMBERS: usize = 9;

const MAX_NAME_BYTES: usize = 255;

/// What ends the name of a file that may not be whole.
const PART: &str = ".part";

/// From this size, a file is on the disk before it gets its name. For many small ones that would be slow.
const SYNCED_BYTES: u64 = 1 << 20;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

pub(crate) struct Out {
    folder: OwnedFd,
    most_bytes: u64,
}

struct Fetch<'a, S> {
    stream: S,
    out: &'a Out,
    entered: Vec<(OsString, OwnedFd)>,
    room: u64,
    patience: Duration,
    later_numbers: usize,
    notices: usize,
    lost: usize,
}

/// The path of a file that is being written. If it is still there when this is dropped, it is named as cut.
struct Copying(Option<PathBuf>);

impl Out {
    /// Makes the folder if it is missing, and holds it open, since a workload may be able to move it.
    pub(crate) fn open(
        path: &Path,
        most_bytes: u64,
        private: &[PathBuf],
        work: Option<&Path>,
    ) -> Result<Self, Failure> {
        if let Some(link) = doubtful_link(path, work) {
            let target = link.read_link().unwrap_or_default();
            return Err(Failure::new(
                format!(
                    "--out leads through {}, a link to {}, which an earlier run may have left",
                    link.display(),
                    target.display()
                ),
                "remove the link or, if you made it, give the real path",
            ));
        }
        let open = || {
            std::fs::create_dir_all(path)?;
            rustix::fs::access(path, Access::WRITE_OK | Access::EXEC_OK)?;
            let real = path.canonicalize()?;
            if private
                .iter()
                .flat_map(|path| path.canonicalize())
                .any(|path| real.starts_with(path))
            {
                return Err(io::Error::other("it is inside hb's state"));
            }
            Ok(Self { folder: rustix::fs::open(real, FOLDER, Mode::empty())?, most_bytes })
        };
        open().map_err(|error: io::Error| {
            let cause = format!("cannot use --out {}: {error}", path.display());
            Failure::new(cause, "give a folder of its own, which you can write to")
        })
    }

    pub(crate) async fn fetch(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> Result<(), Failure> {
        let (room, patience) = (self.most_bytes, PATIENCE);
        let mut fetch = Fetch {
            stream,
            out: self,
            entered: Vec::new(),
            room,
            patience,
            later_numbers: 0,
            notices: 0,
            lost: 0,
        };
        match (fetch.all().await, fetch.lost) {
            (Ok(()), 0) => Ok(()),
            (Ok(()), _) => Err(Failure::new(
                format!(
                    "not all downloads were saved: --out takes {} in {MAX_ENTRIES} files and folders, {MAX_DEPTH} deep",
                    BinaryBytes(self.most_bytes)
                ),
                "raise --scratch for more bytes, or have the program make one archive",
            )),
            (Err(error), _) => Err(Failure::new(
                format!("not all downloads were saved: {error}"),
                if error.raw_os_error().is_some() {
                    "check that --out is still there and has room. The files that arrived under their real names are whole"
                } else {
                    "the sandbox may have been short of --memory or --cpus. The files that arrived under their real names are whole"
                },
            )),
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Fetch<'_, S> {
    async fn all(&mut self) -> io::Result<()> {
        self.stream.write_u64(self.room).await?;
        let mut count = 0;
        loop {
            self.patience += PER_ENTRY;
            let entry = message::receive(&mut self.stream, MAX_REPORT_BYTES);
            let entry = within(&mut self.patience, entry).await?;
            count += usize::from(!matches!(entry, Entry::Leave | Entry::TooMany));
            match entry {
                _ if count > MAX_ENTRIES => return Err(breach("too many files")),
                Entry::File(name, size) => {
                    let part = self.save_as_part(&name, size).await?;
                    self.give_real_name(&part, &name)?;
                }
                Entry::Unfinished(name, size) => {
                    let part = self.save_as_part(&name, size).await?;
                    let (path, part) = (self.path_of(&name), part.display());
                    alert(&path, &format!("was still being written, and is saved as {part}"));
                }
                Entry::Enter(_) if self.entered.len() == MAX_DEPTH => {
                    return Err(breach("too deep a folder"));
                }
                Entry::Enter(name) => {
                    let mode = Mode::from_raw_mode(0o755);
                    let (name, ()) = self.create(&name, "", |at, name| mkdirat(at, name, mode))?;
                    let folder =
                        openat(self.here(), &name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
                    self.entered.push((name, folder));
                }
                Entry::Leave if self.entered.pop().is_none() => return Ok(()),
                Entry::Leave => {}
                Entry::Special(name) => self.tell(&name, "is no plain file, and was left out"),
                Entry::Lost(name) => {
                    self.lost += 1;
                    self.tell(&name, "is over a limit, and was left out");
                }
                Entry::TooMany => {
                    self.lost += 1;
                    return Ok(());
                }
            }
        }
    }

    /// Gives the name that the bytes were saved under.
    async fn save_as_part(&mut self, name: &OsStr, size: u64) -> io::Result<OsString> {
        self.room = self.room.checked_sub(size).ok_or_else(|| breach("too many bytes"))?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let made =
            self.create(name, PART, |at, name| openat(at, name, flags, Mode::from_raw_mode(0o644)));
        let (part, file) =
            made.inspect_err(|_| alert(&self.path_of(name), "could not be saved"))?;
        let mut copying = Copying(Some(self.path_of(&part)));
        match self.copy(file.into(), size).await {
            // Nothing is known of bytes from a guest that breaks off.
            Err(error) if error.raw_os_error().is_none() => {
                copying.0 = None;
                let _ = unlinkat(self.here(), &part, AtFlags::empty());
                alert(&self.path_of(name), "broke off, and was left out");
                Err(error)
            }
            Err(error) => Err(error),
            Ok(()) => {
                copying.0 = None;
                Ok(part)
            }
        }
    }

    async fn copy(&mut self, mut file: File, size: u64) -> io::Result<()> {
        let mut content = (&mut self.stream).take(size);
        let mut buffer = Vec::with_capacity(size.min(256 << 10) as usize);
        while content.limit() > 0 {
            if within(&mut self.patience, content.read_buf(&mut buffer)).await? == 0 {
                return Err(breach("half a file"));
            }
            file.write_all(&buffer)?;
            self.patience += PER_BYTE * buffer.len() as u32;
            buffer.clear();
        }
        if size >= SYNCED_BYTES {
            tokio::task::spawn_blocking(move || file.sync_data()).await??;
        }
        Ok(())
    }

    fn give_real_name(&mut self, part: &OsStr, given: &OsStr) -> io::Result<()> {
        let rename = |at: &OwnedFd, name: &OsStr| match renameat_with(
            at,
            part,
            at,
            name,
            RenameFlags::NOREPLACE,
        ) {
            // Some file systems, such as NFS, lack that flag.
            Err(Errno::INVAL) => linkat(at, part, at, name, AtFlags::empty())
                .and_then(|()| unlinkat(at, part, AtFlags::empty())),
            renamed => renamed,
        };
        let (name, ()) = self.create(given, "", rename)?;
        if runs_by_itself(&self.path_of(&name)) {
            alert(
                &self.path_of(&name),
                "is of a kind that tools run or obey unasked. Read it first",
            );
        }
        Ok(())
    }

    /// Has `make` make something new, with a number in its name if that is taken, and `ending` after it.
    fn create<T>(
        &mut self,
        given: &OsStr,
        ending: &str,
        make: impl Fn(&OwnedFd, &OsStr) -> Result<T, Errno>,
    ) -> io::Result<(OsString, T)> {
        let plain = plain_name(given).ok_or_else(|| breach("a path in place of a name"))?;
        for attempt in 0..=FIRST_NUMBERS + MAX_ENTRIES {
            // Or else many names that become the same would each try all numbers before theirs.
            self.later_numbers += usize::from(attempt > FIRST_NUMBERS);
            let number =
                if attempt > FIRST_NUMBERS { FIRST_NUMBERS + self.later_numbers } else { attempt };
            let name = numbered(&plain, number, ending);
            let made = match make(self.here(), &name) {
                Err(Errno::EXIST) => continue,
                made => made?,
            };
            if name != given && ending.is_empty() {
                self.tell(given, &format!("was saved as {}", name.display()));
            }
            return Ok((name, made));
        }
        Err(Errno::EXIST.into())
    }

    fn here(&self) -> &OwnedFd {
        self.entered.last().map_or(&self.out.folder, |(_, folder)| folder)
    }

    fn path_of(&self, name: &OsStr) -> PathBuf {
        self.entered.iter().map(|(name, _)| name.as_os_str()).chain([name]).collect()
    }

    fn tell(&mut self, name: &OsStr, what: &str) {
        self.notices += 1;
        if self.notices <= MAX_NOTICES {
            let path = self.path_of(name);
            tracing::warn!(
                "{}",
                inert(&format!("the download {:.300} {what}", path.to_string_lossy()))
            );
        } else if self.notices == MAX_NOTICES + 1 {
            tracing::warn!("more downloads were renamed or left out");
        }
    }
}

impl Drop for Copying {
    fn drop(&mut self) {
        self.0.iter().for_each(|path| alert(path, "is only a part of its file"));
    }
}

/// Unlike other notices, these are neither quietened nor left out for their number.
fn alert(path: &Path, what: &str) {
    tracing::error!("{}", inert(&format!("the download {:.300} {what}", path.to_string_lossy())));
}

/// A link that is the folder itself, or lies where a workload may have been allowed to write.
fn doubtful_link(path: &Path, work: Option<&Path>) -> Option<PathBuf> {
    let exposed: Vec<_> =
        work.into_iter().chain([Path::new(".")]).flat_map(Path::canonicalize).collect();
    let steps = Way::to(path).steps;
    let is_exposed = |step: &PathBuf| {
        step.parent() != Some(Path::new("/"))
            && exposed.iter().any(|folder| step.starts_with(folder))
    };
    let itself = path.components().collect::<PathBuf>();
    [itself].into_iter().chain(steps.into_iter().filter(is_exposed)).find(|step| step.is_symlink())
}

async fn within<T>(
    patience: &mut Duration,
    step: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    // Writing blocks, and a signal or the time limit must have its turn.
    tokio::task::yield_now().await;
    let start = Instant::now();
    let result = timeout(*patience, step).await;
    *patience = patience.saturating_sub(start.elapsed());
    result.map_err(|_| breach("them too slowly"))?
}

fn breach(what: &str) -> io::Error {
    io::Error::other(format!("the sandbox sent {what}"))
}

/// One step of a path, with `_` for each character that could mislead a terminal or its reader.
fn plain_name(name: &OsStr) -> Option<OsString> {
    let bytes = name.as_bytes();
    if matches!(bytes, b"" | b"." | b"..") || bytes.contains(&b'/') || bytes.len() > MAX_NAME_BYTES
    {
        return None;
    }
    let mut plain = Vec::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars().map(String::from) {
            plain.extend(if inert(&character) == character { character.as_bytes() } else { b"_" });
        }
        plain.extend(chunk.invalid());
    }
    Some(OsString::from_vec(plain))
}

/// `report.pdf` becomes `report (1).pdf`, unless the number is 0. It is cut to make room for `ending`.
fn numbered(name: &OsStr, number: usize, ending: &str) -> OsString {
    let name = name.as_bytes();
    let dot =
        name.iter().rposition(|byte| *byte == b'.').filter(|at| *at > 0 && name.len() - at < 16);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let number = if number == 0 { String::new() } else { format!(" ({number})") };
    let end = [number.as_bytes(), extension, ending.as_bytes()].concat();
    let mut length = stem.len().min(MAX_NAME_BYTES - end.len());
    // It is not cut inside a character.
    while length > 0 && stem.get(length).is_some_and(|byte| byte & 0xc0 == 0x80) {
        length -= 1;
    }
    OsString::from_vec([stem.get(..length).unwrap_or(stem), &end].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The failure, and the names that arrived, when the guest sends `entries` and then five bytes.
    async fn fetch(entries: impl IntoIterator<Item = Entry>) -> (String, Vec<OsString>) {
        let (mut sent, top) = (Vec::new(), tempfile::tempdir().unwrap());
        for entry in entries {
            message::send(&mut sent, &entry).await.unwrap();
        }
        sent.extend(b"hello");
        let out = Out::open(&top.path().join("out"), 100, &[], None).unwrap();
        let failure =
            out.fetch(tokio::io::join(sent.as_slice(), tokio::io::sink())).await.unwrap_err();
        assert_eq!(top.path().read_dir().unwrap().count(), 1);
        let arrived = top.path().join("out").read_dir().unwrap();
        (failure.to_string(), arrived.map(|entry| entry.unwrap().file_name()).collect())
    }

    #[tokio::test]
    async fn guest_that_lies_gets_nothing_saved() {
        for (entry, said) in [
            (Entry::File("../beside".into(), 5), "a path"),
            (Entry::File("/".into(), 5), "a path"),
            (Entry::Enter("..".into()), "a path"),
            (Entry::File("large".into(), 101), "too many bytes"),
            (Entry::File("short".into(), 6), "half a file"),
        ] {
            let (failure, arrived) = fetch([entry]).await;
            assert!(failure.contains(said) && arrived.is_empty(), "{failure} {arrived:?}");
        }
        assert!(fetch((0..99).map(|_| Entry::Enter("a".into()))).await.0.contains("too deep"));
        let many = (0..=MAX_ENTRIES).map(|_| Entry::Special("a".into()));
        assert!(fetch(many).await.0.contains("too many files"));
    }

    #[tokio::test(start_paused = true)]
    async fn guest_that_stalls_is_not_waited_for() {
        let (folder, (ours, _theirs)) = (tempfile::tempdir().unwrap(), tokio::io::duplex(64));
        let failure =
            Out::open(folder.path(), 100, &[], None).unwrap().fetch(ours).await.unwrap_err();
        assert!(failure.to_string().contains("too slowly"));
    }

    #[test]
    fn longest_name_has_room_for_a_number() {
        let name =
            numbered(format!("a{}.txt", "あ".repeat(83)).as_ref(), 12, "").into_string().unwrap();
        assert!(name.len() <= MAX_NAME_BYTES && name.ends_with("あ (12).txt"), "{name}");
    }
}
