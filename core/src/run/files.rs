//! Results that go into the run's folder as files.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_browser::Result;
use serde_json::Value;

use super::Run;
use crate::daemon::report;
use crate::home::unrecorded;

impl Run {
    /// Keeps the text of the last page, to compare with that of the next such run.
    pub(super) async fn keep_page(&self) -> Option<String> {
        let text = hb_records::mask_text(&self.page_text().await?, hb_policy::Keep::Names);
        report(self.records().save_file(&self.id, "results", "page.txt", text.as_bytes()))
    }

    pub(crate) async fn page_text(&self) -> Option<String> {
        let browser = self
            .browser_now()
            .filter(|_| self.job.is_none() && !self.live.borrow().is_taken_over())?;
        // A routine's last page is its result, and nobody is waiting at a `close`.
        let time = Duration::from_secs(if self.routine().is_some() { 10 } else { 1 });
        tokio::time::timeout(time, browser.page_text()).await.ok()?.ok()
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
