//! Notices that files have changed. It follows links, through which Kubernetes replaces a mounted folder's content.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::error::Error;
use crate::lock;

/// The version of each of some files. Take it before reading them, so that no change is missed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamps(Vec<(PathBuf, Option<Version>)>);

/// A file's inode, size and time of change.
type Version = (u64, u64, i64, i64);

impl Stamps {
    pub(crate) fn of(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut stamps = Self::default();
        stamps.extend(files);
        stamps
    }

    pub(crate) fn extend(&mut self, files: impl IntoIterator<Item = impl AsRef<Path>>) {
        let version = |path: &Path| {
            let file = path.metadata().ok()?;
            Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
        };
        self.0.extend(files.into_iter().map(|path| (path.as_ref().into(), version(path.as_ref()))));
    }
}

/// A value that is read from files, and read again when it is used after they have changed.
pub(crate) struct FromFiles<T> {
    files: Vec<PathBuf>,
    read: Box<dyn Fn() -> Result<T, Error> + Send + Sync>,
    latest: Mutex<(Stamps, Option<Arc<T>>)>,
}

impl<T> FromFiles<T> {
    pub(crate) fn new(
        files: Vec<PathBuf>,
        read: impl Fn() -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let latest = (Stamps::of(&files), Some(read()?.into())).into();
        Ok(Self { files, read: Box::new(read), latest })
    }

    /// `None` while the files are unusable. The cause is reported once.
    pub(crate) fn current(&self) -> Option<Arc<T>> {
        let mut latest = lock(&self.latest);
        let stamps = Stamps::of(&self.files);
        if latest.0 != stamps {
            let value = (self.read)().inspect_err(|error| tracing::error!("{error}"));
            *latest = (stamps, value.ok().map(Arc::new));
        }
        latest.1.clone()
    }
}
