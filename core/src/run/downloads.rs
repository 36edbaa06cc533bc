//! Brings downloads out of the sandbox. Each has a part in the run's folder from the moment that hb knows of it.
//!
//! So however the run ends, even with its daemon, a download that is not whole leaves its name.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hb_browser::{Arrival, Browser, Code, Fault, Result, clip};
use hb_records::Draft;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use super::Run;
use crate::home::unrecorded;
use crate::lock;
use crate::notice::Feature;

const FOLDER: &str = "downloads";

/// What all downloads of a run may take.
const MAX_DOWNLOAD_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 1000;
const MAX_LISTING_BYTES: u64 = 8 << 20;

/// A run's end waits for downloads until none has moved for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(4);

/// How often a desktop's `/downloads` is listed.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// How the name ends of a file that the desktop's browser is still receiving.
const UNFINISHED: &str = ".crdownload";

/// The name of a download of the person's own. Its real one would tell what they did.
const BY_HAND: &str = "by-hand";

pub(super) struct Downloads {
    run: Arc<Run>,
    /// By their path in the sandbox.
    unsaved: Mutex<HashMap<String, Unsaved>>,
    copied_bytes: AtomicU64,
    /// Why a desktop's files may be missing, beyond those that are known by name.
    unlisted: Mutex<Option<String>>,
}

struct Unsaved {
    name: String,
    /// `None` while it is being copied, or if the disk had no room for it.
    draft: Option<Draft>,
    error: Option<String>,
}

impl Downloads {
    pub(super) fn new(run: Arc<Run>) -> Arc<Self> {
        let (unsaved, copied_bytes, unlisted) = Default::default();
        Arc::new(Self { run, unsaved, copied_bytes, unlisted })
    }

    /// Saves a browser's downloads as they arrive. A desktop's files may still change, so they are only noted.
    pub(super) async fn follow(self: Arc<Self>) {
        if self.run.feature() == Feature::Desktop {
            let _ = self.run.desktop().await;
            loop {
                let listed = self.list_desktop().await;
                if self.run.is_ending() {
                    return;
                }
                listed.iter().for_each(|files| self.note(files));
                sleep(POLL_INTERVAL).await;
            }
        }
        let Ok(browser) = self.run.browser().await else { return };
        let noting = async {
            let mut changes = browser.changes();
            while changes.changed().await.is_ok() {
                self.note(&browser.unsaved_downloads());
            }
        };
        let saving = async {
            while let Ok(arrival) = browser.arrival().await {
                self.note(&browser.unsaved_downloads());
                browser.file(&arrival, self.save(&arrival).await);
            }
        };
        tokio::join!(noting, saving);
    }

    /// Waits for a browser's downloads, for as long as they move.
    pub(super) async fn finish(&self, browser: &Browser) {
        let progress = || {
            let sizes: Vec<_> = browser.unsaved_downloads().iter().map(|file| file.size).collect();
            (sizes, self.copied_bytes.load(Relaxed))
        };
        loop {
            let before = progress();
            if browser.finish_downloads(STALL_TIMEOUT).await || progress() == before {
                return;
            }
        }
    }

    /// Notes what is in a desktop's `/downloads` now.
    pub(super) async fn note_desktop(&self) -> Result<Vec<Arrival>> {
        self.list_desktop().await.inspect(|files| self.note(files))
    }

    /// Saves all that is in a desktop's `/downloads`.
    pub(super) async fn save_desktop(&self) {
        let files = match self.note_desktop().await {
            Ok(files) => files,
            Err(fault) => return *lock(&self.unlisted) = Some(fault.message),
        };
        for file in files.iter().take(MAX_FILES) {
            // Its failure stays noted.
            let _ = self.save(file).await;
        }
    }

    /// Each download that is not saved, and why. Call it once [`follow`](Self::follow) has been ended.
    pub(super) fn lost(&self) -> Vec<String> {
        if let Some(browser) = self.run.browser_now() {
            self.note(&browser.unsaved_downloads());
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

    /// The names of those that failed and were started again. One URL can give two files, as to two forms, so they are named.
    pub(super) fn repeated(&self) -> Vec<String> {
        let files = self.run.browser_now().map(|browser| browser.repeated_downloads());
        let name =
            |file: &Arrival| summary_name(if file.is_by_hand { BY_HAND } else { &file.name });
        files.iter().flatten().map(name).collect()
    }

    /// Gives each of `files` a part, and removes the parts of those that are no longer wanted.
    fn note(&self, files: &[Arrival]) {
        let (mut unsaved, files) = (lock(&self.unsaved), files.get(..MAX_FILES).unwrap_or(files));
        let is_gone = |path: &String, _: &mut _| files.iter().all(|file| file.path != *path);
        unsaved.extract_if(is_gone).filter_map(|(_, gone)| gone.draft).for_each(Draft::discard);
        for file in files {
            let known = unsaved.entry(file.path.clone()).or_insert_with(|| {
                let name = if file.is_by_hand { BY_HAND } else { file.name.as_str() };
                Unsaved { name: name.into(), draft: self.create_draft(name).ok(), error: None }
            });
            known.error = known.error.take().or_else(|| file.error.clone());
        }
    }

    fn create_draft(&self, name: &str) -> Result<Draft> {
        let created = self.run.records().create_draft(&self.run.id, FOLDER, name);
        created.map(|(_, draft)| draft).map_err(|error| Fault::system("save it", error))
    }

    /// Gives its whole path.
    async fn save(&self, file: &Arrival) -> Result<String> {
        let mut draft =
            lock(&self.unsaved).get_mut(&file.path).and_then(|known| known.draft.take());
        let saved = self.save_into(&mut draft, file).await;
        let mut unsaved = lock(&self.unsaved);
        match (&saved, unsaved.get_mut(&file.path)) {
            (Err(fault), Some(known)) => {
                (known.draft, known.error) = (draft, Some(fault.message.clone()))
            }
            _ => drop(unsaved.remove(&file.path)),
        }
        saved
    }

    /// After a failure, `slot` has the part.
    async fn save_into(&self, slot: &mut Option<Draft>, file: &Arrival) -> Result<String> {
        let kept = self.run.folder().join(FOLDER).read_dir().into_iter().flatten().flatten();
        let used: u64 = kept.filter_map(|entry| entry.metadata().ok()).map(|kept| kept.len()).sum();
        if used.saturating_add(file.size) > MAX_DOWNLOAD_BYTES {
            return Err(Fault::new(Code::System, "A run's downloads may take 1 GiB in all.", ""));
        }
        let mut draft = slot.take().map_or_else(|| self.create_draft(&file.name), Ok)?;
        let copied = self.copy(file, &draft).await;
        let unfinished = file.error.as_ref().map(|why| Fault::new(Code::System, why, ""));
        if let Some(fault) = copied.err().or(unfinished) {
            *slot = Some(draft);
            return Err(fault);
        }
        let records = self.run.records();
        let extension = file.name.rsplit_once('.').map(|(_, extension)| extension);
        if let Some(extension) =
            extension.filter(|extension| file.is_by_hand && extension.len() <= 5)
        {
            let name = format!("{BY_HAND}.{extension}");
            draft = records.rename_draft(draft, FOLDER, &name).map_err(unrecorded)?;
        }
        let path = block_in_place(|| records.keep_draft(draft)).map_err(unrecorded)?;
        Ok(self.run.folder().join(path).to_string_lossy().into())
    }

    async fn copy(&self, file: &Arrival, draft: &Draft) -> Result<()> {
        let stream = self.run.exec(r#"cat -- "$1" && rm -- "$1""#, &[&file.path]).await?;
        let copying = async {
            let mut stream = stream.take(file.size + 1);
            let mut part = tokio::fs::File::from_std(draft.restart()?);
            let (mut buffer, mut size) = (vec![0; 256 << 10], 0);
            while let length @ 1.. = stream.read(&mut buffer).await? {
                part.write_all(buffer.get(..length).unwrap_or_default()).await?;
                size += length as u64;
                self.copied_bytes.fetch_add(length as u64, Relaxed);
            }
            part.flush().await?;
            // A stream that is cut ends like any other.
            if size == file.size {
                return Ok(());
            }
            Err(io::Error::other(format!("{size} bytes came, and not {}", file.size)))
        };
        copying
            .await
            .inspect_err(|error| draft.give_up(error))
            .map_err(|error| Fault::system("save it", error))
    }

    async fn list_desktop(&self) -> Result<Vec<Arrival>> {
        // The last, empty entry tells a whole listing from one that was cut.
        let script = r"find /downloads -type f -printf '%T@ %s %p\0'; printf '\0'";
        let mut listing = Vec::new();
        let reading = async {
            let mut stream = self.run.exec(script, &[]).await?.take(MAX_LISTING_BYTES);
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
            let real_name = name.strip_suffix(UNFINISHED);
            Arrival {
                path: path.into(),
                name: real_name.unwrap_or(name).into(),
                size: size.parse().unwrap_or(u64::MAX),
                is_by_hand: self.run.was_taken_over_at(changed),
                error: real_name.map(|_| "A download had not ended.".into()),
            }
        };
        Ok(entries.into_iter().map(file).collect())
    }
}

/// A page's own spelling of a name could pass for a sentence of hb's.
fn summary_name(name: &str) -> String {
    clip(&hb_records::plain_name(name), 80)
}
