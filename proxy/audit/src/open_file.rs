//! The file of a log that is being written, and the end of its chain.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};

use crate::batch::Shortfall;
use crate::chain::{ChainEvent, ChainedLine, Link, SkippedLines, trim};
use crate::files::{folder_of, identity};

#[derive(Debug)]
pub(crate) struct OpenFile {
    pub(crate) file: Arc<File>,
    identity: (u64, u64),
    /// The bytes written since the file was started, or since a rotation last failed.
    pub(crate) size: u64,
    pub(crate) last: Link,
    /// Set after a failed write, when the file may end inside a line.
    pub(crate) has_failed: bool,
    pub(crate) path_checked: Instant,
}

/// Tells how far a failed `write_all` has got.
struct CountingFile<'a> {
    file: &'a File,
    written: usize,
}

/// What stands at the end of a file.
struct Tail {
    last: Option<Link>,
    /// The lines after `last`.
    skipped: SkippedLines,
    ends_inside_line: bool,
}

impl OpenFile {
    pub(crate) fn open(path: &Path, last: Link) -> io::Result<Self> {
        // Opening a pipe for reading too would hide that its reader has gone.
        let is_regular = !path.exists() || path.is_file();
        let open =
            || OpenOptions::new().read(is_regular).append(true).create(true).mode(0o600).open(path);
        let file = own_socket_at(path).map_or_else(open, Ok)?;
        // Several runs may share a terminal or a pipe, so those are not locked.
        match if is_regular { file.try_lock() } else { Ok(()) } {
            Ok(()) => Ok(Self {
                size: file.metadata()?.len(),
                identity: identity(file.metadata()?),
                file: file.into(),
                last,
                has_failed: false,
                path_checked: Instant::now(),
            }),
            Err(TryLockError::WouldBlock) => Err(io::ErrorKind::WouldBlock.into()),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Opens the file at `path`, and continues the chain there from `last`.
    pub(crate) fn continuing(path: &Path, last: Link) -> io::Result<Self> {
        let mut next = Self::open(path, last)?;
        if Tail::read(&next.file)?.ends_inside_line {
            (&*next.file).write_all(b"\n")?;
        }
        next.write_continued()?;
        Ok(next)
    }

    /// Continues the chain in this empty file from the end of the `earlier` one.
    pub(crate) fn continue_from(&mut self, earlier: &Path) -> io::Result<()> {
        self.last = Tail::read(&File::open(earlier)?)?.last.unwrap_or_else(Link::origin);
        self.write_continued()
    }

    /// Whether `path` still leads to it.
    pub(crate) fn is_at(&self, path: &Path) -> bool {
        // Once a file's times have been read, Linux must journal new ones at its very next write.
        let found = statx(CWD, path, AtFlags::empty(), StatxFlags::INO)
            .map(|file| (makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino));
        // An old seccomp profile refuses that call.
        found.or_else(|_| path.metadata().map(identity)).is_ok_and(|found| found == self.identity)
    }

    fn write_continued(&mut self) -> io::Result<()> {
        self.write_event(ChainEvent::Continued { prev: self.last.hash.clone() })?;
        sync(&self.file)
    }

    /// Finds the last chained line, and writes a `recovered` line for anything after it.
    pub(crate) fn recover(&mut self) -> io::Result<()> {
        let tail = if self.file.metadata()?.is_file() {
            Tail::read(&self.file)?
        } else {
            Tail { last: None, skipped: SkippedLines::default(), ends_inside_line: true }
        };
        if tail.ends_inside_line {
            (&*self.file).write_all(b"\n")?;
        }
        if let Some(last) = tail.last {
            self.last = last;
        }
        let Some(recovered) = tail.skipped.into_event() else { return Ok(()) };
        self.write_event(recovered)?;
        tracing::warn!(
            "the audit log ended in lines outside its chain: `hb-proxy audit verify` has the details"
        );
        Ok(())
    }

    pub(crate) fn write_event(&mut self, event: ChainEvent) -> io::Result<()> {
        self.write(&[event.to_json()?]).map_err(|shortfall| shortfall.error)
    }

    /// Adds a line to the chain for each JSON object.
    pub(crate) fn write(&mut self, objects: &[Vec<u8>]) -> Result<(), Shortfall> {
        let mut bytes = Vec::new();
        let mut ends: Vec<(usize, Link)> = Vec::with_capacity(objects.len());
        for object in objects {
            let link =
                ends.last().map_or(&self.last, |(_, link)| link).chain_next(object, &mut bytes);
            ends.push((bytes.len(), link));
        }
        self.has_failed = true;
        let mut file = CountingFile { file: &self.file, written: 0 };
        let result = file.write_all(&bytes);
        ends.retain(|(end, _)| *end <= file.written);
        let whole_lines = ends.len();
        if let Some((end, link)) = ends.pop() {
            self.size += end as u64;
            self.last = link;
        }
        self.has_failed = result.is_err();
        result.map_err(|error| Shortfall { whole_lines, error })
    }
}

impl Write for CountingFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|count| self.written += count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Tail {
    /// Reads more and more of the file's end, until it finds a chained line.
    fn read(file: &File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        let mut length = size.min(16 << 10);
        loop {
            let mut end = vec![0; usize::try_from(length).map_err(io::Error::other)?];
            file.read_exact_at(&mut end, size - length)?;
            // Unless this is the whole file, it may start in the middle of a line.
            let lines = end.split(|byte| *byte == b'\n').skip((length < size).into()).map(trim);
            let mut tail = Self {
                last: None,
                skipped: SkippedLines::default(),
                ends_inside_line: end.last().is_some_and(|last| *last != b'\n'),
            };
            for line in lines.filter(|line| !line.is_empty()) {
                match ChainedLine::parse(line) {
                    Some(chained) => {
                        tail.last = Some(chained.link);
                        tail.skipped = SkippedLines::default();
                    }
                    None => tail.skipped.add(line),
                }
            }
            if tail.last.is_some() || length == size {
                return Ok(tail);
            }
            length = size.min(length * 8);
        }
    }
}

/// This process's stdout or stderr, if `path` leads to it and it is a socket, as journald's is. A socket cannot be opened.
fn own_socket_at(path: &Path) -> Option<File> {
    let wanted = identity(path.metadata().ok().filter(|file| file.file_type().is_socket())?);
    let own =
        [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    own.into_iter()
        .flatten()
        .map(File::from)
        .find(|file| file.metadata().is_ok_and(|file| identity(file) == wanted))
}

pub(crate) fn sync(file: &File) -> io::Result<()> {
    match file.sync_data() {
        // A pipe or a terminal has no disk behind it.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        result => result,
    }
}

/// Makes the file's directory entry durable. A file system that cannot sync a directory does not need to.
pub(crate) fn sync_folder(file: &Path) {
    let _ = File::open(folder_of(file)).and_then(|folder| folder.sync_all());
}
