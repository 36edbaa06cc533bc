//! Files that come out of the sandbox, into the run's folder.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_browser::{Browser, Code, Fault, Result};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Run;
use crate::daemon::report;
use crate::home::unrecorded;

/// What all downloads of a run may take.
const MAX_DOWNLOAD_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 1000;
const MAX_LISTING_BYTES: u64 = 8 << 20;

impl Run {
    /// Fetches each download from the sandbox, for as long as the browser lives.
    pub(super) async fn save_downloads(&self, browser: &Browser) {
        while let Ok(arrival) = browser.arrival().await {
            let saved = self.save_download(&arrival.path, &arrival.name, arrival.size).await;
            browser.file(&arrival, saved);
        }
    }

    /// Fetches all that is in a desktop's `/downloads`, and says what it could not.
    pub(super) async fn save_all_downloads(&self) -> Result<()> {
        let (script, mut listing) = (r"find /downloads -type f -printf '%s %p\0'", Vec::new());
        let listed =
            self.exec(script, &[]).await?.take(MAX_LISTING_BYTES).read_to_end(&mut listing).await;
        listed.map_err(|error| Fault::system("list the downloads", error))?;
        let listing = String::from_utf8_lossy(&listing);
        let mut outcome = Ok(());
        for (count, line) in listing.split_terminator('\0').enumerate() {
            if count == MAX_FILES {
                return Err(Fault::new(
                    Code::System,
                    format!("Only {MAX_FILES} files are kept."),
                    "",
                ));
            }
            let (size, path) = line.split_once(' ').unwrap_or_default();
            let name = path.rsplit('/').next().unwrap_or_default();
            let saved = self.save_download(path, name, size.parse().unwrap_or(u64::MAX)).await;
            outcome = outcome.and(saved.map(drop));
        }
        outcome
    }

    async fn save_download(&self, source: &str, name: &str, expected: u64) -> Result<String> {
        let kept =
            std::fs::read_dir(self.folder().join("downloads")).into_iter().flatten().flatten();
        let used: u64 = kept.filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum();
        if used.saturating_add(expected) > MAX_DOWNLOAD_BYTES {
            return Err(Fault::new(Code::System, "A run's downloads may take 1 GiB in all.", ""));
        }
        let stream = self.exec(r#"cat -- "$1" && rm -- "$1""#, &[source]).await?;
        let (file, path) =
            self.records().create_file(&self.id, "downloads", name).map_err(unrecorded)?;
        let (mut file, whole) = (tokio::fs::File::from_std(file), self.folder().join(&path));
        let copying = async {
            let size = tokio::io::copy(&mut stream.take(expected + 1), &mut file).await?;
            file.flush().await?;
            // A stream that is cut ends like any other.
            if size == expected { Ok(()) } else { Err(std::io::ErrorKind::UnexpectedEof.into()) }
        };
        let copied: std::io::Result<()> = copying.await;
        if let Err(error) = copied {
            let _ = std::fs::remove_file(&whole);
            return Err(Fault::system("save the download", error));
        }
        let (daemon, id) = (self.daemon.clone(), self.id.clone());
        let hashed = tokio::task::spawn_blocking(move || daemon.records.add_file(&id, &path)).await;
        hashed.map_err(|error| Fault::system("record the download", error))?.map_err(unrecorded)?;
        Ok(whole.to_string_lossy().into())
    }

    /// Keeps the text of the last page, to compare with that of the next such run.
    pub(super) async fn keep_page(&self) -> Option<String> {
        let text = self.page_text().await?;
        report(self.records().save_file(&self.id, "results", "page.txt", text.as_bytes()))
    }

    pub(crate) async fn page_text(&self) -> Option<String> {
        let browser = self
            .browser_now()
            .filter(|_| self.job.is_none() && !self.live.borrow().is_taken_over())?;
        tokio::time::timeout(Duration::from_secs(1), browser.page_text()).await.ok()?.ok()
    }

    /// Moves a picture, or a text that is too long for a result, into a file whose `path` it then gives.
    pub(super) fn save_bulk(&self, step: u32, mut result: Value) -> Result<Value> {
        let Some(fields) = result.as_object_mut() else { return Ok(result) };
        let decode = |text: Option<&Value>| BASE64_STANDARD.decode(text?.as_str()?).ok();
        let (folder, extension, bytes) = match (fields.remove("png"), fields.remove("whole")) {
            (Some(png), _) => ("screenshots", "png", decode(Some(&png))),
            (_, Some(whole)) => match whole.get("text").and_then(Value::as_str) {
                Some(text) => ("results", "txt", Some(text.into())),
                None => ("results", "bin", decode(whole.get("base64"))),
            },
            (None, None) => return Ok(result),
        };
        let name = format!("step-{step}.{extension}");
        let path = self.records().save_file(&self.id, folder, &name, &bytes.unwrap_or_default());
        let path = self.folder().join(path.map_err(unrecorded)?);
        fields.insert("path".into(), path.to_string_lossy().into());
        Ok(result)
    }
}
