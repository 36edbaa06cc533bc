//! Copies downloads out of the sandbox.
//!
//! Each has a `.part` file in the run's folder from the moment that hb knows of it. So however the
//! run ends, even if the daemon dies, an incomplete download leaves its name behind.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hb_api::{Code, Fault, Feature, Result, clip};
use hb_browser::{Browser, DownloadFile};
use hb_store::lock;
use hb_store::records::{PartFile, safe_file_name};
use jiff::{SignedDuration, Timestamp};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use crate::approvals::ApprovalQueue;
use crate::info::RunInfo;
use crate::lifecycle::Lifecycle;
use crate::supervisor::Control;

const FOLDER: &str = "downloads";

/// The limits for all downloads of a run together.
const MAX_DOWNLOAD_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 1000;
const MAX_LISTING_BYTES: u64 = 8 << 20;

/// A run's end waits for downloads until none has made progress for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(4);

/// How often a desktop's `/downloads` is listed.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The suffix of a file that the desktop's browser is still receiving.
const UNFINISHED_SUFFIX: &str = ".crdownload";

/// The name for a download that the user made. Its real name would reveal what they did.
const BY_HAND: &str = "by-hand";

pub(crate) struct Downloads {
    info: Arc<RunInfo>,
    lifecycle: Arc<Lifecycle>,
    approvals: Arc<ApprovalQueue>,
    control: Control,
    /// By their path in the sandbox.
    unsaved: Mutex<HashMap<String, Unsaved>>,
    copied_bytes: AtomicU64,
    /// Why a desktop's files may be missing, beyond those that are known by name.
    unlisted: Mutex<Option<String>>,
}

struct Unsaved {
    name: String,
    /// `None` while it is being copied, or if the disk had no room for it.
    part: Option<PartFile>,
    error: Option<String>,
}

impl Downloads {
    pub(crate) fn new(
        info: &Arc<RunInfo>,
        lifecycle: &Arc<Lifecycle>,
        approvals: &Arc<ApprovalQueue>,
    ) -> Arc<Self> {
        Arc::new(Self {
            info: info.clone(),
            lifecycle: lifecycle.clone(),
            approvals: approvals.clone(),
            control: Control::of(info),
            unsaved: Mutex::default(),
            copied_bytes: AtomicU64::new(0),
            unlisted: Mutex::default(),
        })
    }

    /// Saves a browser's downloads as they arrive. A desktop's files may still change, so they are only noted.
    pub(crate) async fn follow(self: Arc<Self>) {
        if self.info.profile.feature == Feature::Desktop {
            let _ = self.lifecycle.desktop().await;
            loop {
                let listed = self.list_desktop().await;
                if self.lifecycle.is_ending() {
                    return;
                }
                listed.iter().for_each(|files| self.note(files));
                sleep(POLL_INTERVAL).await;
            }
        }
        let Ok(browser) = self.lifecycle.browser().await else { return };
        let noting = async {
            let mut changes = browser.changes();
            while changes.changed().await.is_ok() {
                self.note(&browser.downloads().unsaved());
            }
        };
        let saving = async {
            while let Ok(file) = browser.downloads().next_complete().await {
                self.note(&browser.downloads().unsaved());
                browser.downloads().record_saved(&file, &self.save(&file).await);
            }
        };
        tokio::join!(noting, saving);
    }

    /// Waits for a browser's downloads, for as long as they make progress.
    pub(crate) async fn finish(&self, browser: &Browser) {
        let progress = || {
            let sizes: Vec<_> =
                browser.downloads().unsaved().iter().map(|file| file.size).collect();
            (sizes, self.copied_bytes.load(Relaxed))
        };
        loop {
            let before = progress();
            if browser.downloads().wait_until_ended(STALL_TIMEOUT).await || progress() == before {
                return;
            }
        }
    }

    /// Notes what is in a desktop's `/downloads` now.
    pub(crate) async fn note_desktop_files(&self) -> Result<Vec<DownloadFile>> {
        self.list_desktop().await.inspect(|files| self.note(files))
    }

    /// Saves all that is in a desktop's `/downloads`.
    pub(crate) async fn save_desktop_files(&self) {
        let files = match self.note_desktop_files().await {
            Ok(files) => files,
            Err(fault) => return *lock(&self.unlisted) = Some(fault.message),
        };
        for file in files.iter().take(MAX_FILES) {
            // A failure stays in `unsaved`, for the summary.
            let _ = self.save(file).await;
        }
    }

    /// Each download that is not saved, and why. Call this after [`Self::follow`] has stopped.
    pub(crate) fn lost(&self) -> Vec<String> {
        if let Some(browser) = self.lifecycle.current_browser() {
            self.note(&browser.downloads().unsaved());
        }
        let describe = |file: &Unsaved| {
            let why = file.error.as_deref().unwrap_or("The run ended first");
            format!("{} ({})", summary_name(&file.name), why.trim_end_matches('.'))
        };
        let mut lost: Vec<_> = lock(&self.unsaved).values().map(describe).collect();
        lost.sort();
        let others = lock(&self.unlisted).take();
        let others = others
            .map(|why| format!("any other files in /downloads ({})", why.trim_end_matches('.')));
        others.into_iter().chain(lost).collect()
    }

    /// The names of the downloads that failed and were started again.
    ///
    /// The summary names them because one URL can return two different files, as it may to two forms.
    pub(crate) fn retried(&self) -> Vec<String> {
        let files = self.lifecycle.current_browser().map(|browser| browser.downloads().retried());
        let name =
            |file: &DownloadFile| summary_name(if file.is_by_user { BY_HAND } else { &file.name });
        files.iter().flatten().map(name).collect()
    }

    /// Creates a part file for each of `files`, and removes those of downloads that have gone.
    fn note(&self, files: &[DownloadFile]) {
        let files = files.get(..MAX_FILES).unwrap_or(files);
        let mut unsaved = lock(&self.unsaved);
        let is_gone = |path: &String, _: &mut _| files.iter().all(|file| file.path != *path);
        unsaved.extract_if(is_gone).filter_map(|(_, gone)| gone.part).for_each(PartFile::discard);
        for file in files {
            let known = unsaved.entry(file.path.clone()).or_insert_with(|| {
                let name = if file.is_by_user { BY_HAND } else { file.name.as_str() };
                Unsaved { name: name.into(), part: self.create_part(name).ok(), error: None }
            });
            known.error = known.error.take().or_else(|| file.error.clone());
        }
    }

    fn create_part(&self, name: &str) -> Result<PartFile> {
        let created = self.info.records().files.create(&self.info.id, FOLDER, name);
        created.map(|(_, part)| part).map_err(|error| Fault::system("save it", error))
    }

    /// Returns the file's full path.
    async fn save(&self, file: &DownloadFile) -> Result<String> {
        let mut part = lock(&self.unsaved).get_mut(&file.path).and_then(|known| known.part.take());
        let saved = self.save_into(&mut part, file).await;
        let mut unsaved = lock(&self.unsaved);
        match (&saved, unsaved.get_mut(&file.path)) {
            (Err(fault), Some(known)) => {
                known.part = part;
                known.error = Some(fault.message.clone());
            }
            _ => drop(unsaved.remove(&file.path)),
        }
        saved
    }

    /// After a failure, `slot` has the part file.
    async fn save_into(&self, slot: &mut Option<PartFile>, file: &DownloadFile) -> Result<String> {
        let kept = self.info.folder().join(FOLDER).read_dir().into_iter().flatten().flatten();
        let used: u64 = kept.filter_map(|entry| entry.metadata().ok()).map(|kept| kept.len()).sum();
        if used.saturating_add(file.size) > MAX_DOWNLOAD_BYTES {
            return Err(Fault::new(Code::System, "A run's downloads may take 1 GiB in all.", ""));
        }
        let mut part = slot.take().map_or_else(|| self.create_part(&file.name), Ok)?;
        let copied = self.copy(file, &part).await;
        let unfinished = file.error.as_ref().map(|why| Fault::new(Code::System, why, ""));
        if let Some(fault) = copied.err().or(unfinished) {
            *slot = Some(part);
            return Err(fault);
        }
        let table = &self.info.records().files;
        let extension = file.name.rsplit_once('.').map(|(_, extension)| extension);
        if let Some(extension) =
            extension.filter(|extension| file.is_by_user && extension.len() <= 5)
        {
            let name = format!("{BY_HAND}.{extension}");
            part = table.rename(part, FOLDER, &name)?;
        }
        let path = block_in_place(|| table.complete(part))?;
        Ok(self.info.folder().join(path).to_string_lossy().into())
    }

    async fn copy(&self, file: &DownloadFile, part: &PartFile) -> Result<()> {
        let stream = self.control.exec(r#"cat -- "$1" && rm -- "$1""#, &[&file.path]).await?;
        let copying = async {
            let mut stream = stream.take(file.size + 1);
            let mut target = tokio::fs::File::from_std(part.truncate()?);
            let mut buffer = vec![0; 256 << 10];
            let mut size = 0;
            while let length @ 1.. = stream.read(&mut buffer).await? {
                target.write_all(buffer.get(..length).unwrap_or_default()).await?;
                size += length as u64;
                self.copied_bytes.fetch_add(length as u64, Relaxed);
            }
            target.flush().await?;
            // A stream that is cut short ends like a complete one, so only the size tells.
            if size == file.size {
                return Ok(());
            }
            Err(io::Error::other(format!("{size} bytes came, and not {}", file.size)))
        };
        copying
            .await
            .inspect_err(|error| part.free_space_after(error))
            .map_err(|error| Fault::system("save it", error))
    }

    async fn list_desktop(&self) -> Result<Vec<DownloadFile>> {
        // The last, empty entry tells a complete listing from one that was cut short.
        let script = r"find /downloads -type f -printf '%T@ %s %p\0'; printf '\0'";
        let mut listing = Vec::new();
        let reading = async {
            let mut stream = self.control.exec(script, &[]).await?.take(MAX_LISTING_BYTES);
            let read = stream.read_to_end(&mut listing).await;
            read.map_err(|error| Fault::system("list them", error))
        };
        timeout(5 * STALL_TIMEOUT, reading)
            .await
            .map_err(|late| Fault::system("list them", late))??;
        let listing = String::from_utf8_lossy(&listing);
        let mut entries: Vec<_> = listing.split_terminator('\0').collect();
        if entries.pop() != Some("") {
            return Err(Fault::system("list them", "the list was cut short"));
        }
        *lock(&self.unlisted) =
            (entries.len() > MAX_FILES).then(|| format!("Only {MAX_FILES} files are kept."));
        let file = |entry: &str| {
            let (changed, rest) = entry.split_once(' ').unwrap_or_default();
            let (size, path) = rest.split_once(' ').unwrap_or_default();
            let name = path.rsplit('/').next().unwrap_or_default();
            let real_name = name.strip_suffix(UNFINISHED_SUFFIX);
            DownloadFile {
                path: path.into(),
                name: real_name.unwrap_or(name).into(),
                size: size.parse().unwrap_or(u64::MAX),
                is_by_user: self.was_taken_over_at(changed),
                error: real_name.map(|_| "A download had not ended.".into()),
            }
        };
        Ok(entries.into_iter().map(file).collect())
    }

    /// Whether the user may have had control at a time that is given in seconds since 1970.
    fn was_taken_over_at(&self, seconds: &str) -> bool {
        let look_up = || {
            let since_epoch = SignedDuration::try_from_secs_f64(seconds.parse().ok()?).ok()?;
            let time = Timestamp::from_duration(since_epoch).ok()?;
            self.info.records().handovers.was_taken_over(&self.info.id, time).ok()
        };
        self.approvals.state().takeovers() > 0 && look_up().unwrap_or(true)
    }
}

/// A name as the page spelt it could pass for one of hb's sentences.
fn summary_name(name: &str) -> String {
    clip(&safe_file_name(name), 80)
}
