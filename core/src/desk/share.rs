//! Builds the archive of what the person has reviewed. Nothing else goes in, and it goes nowhere.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_browser::{Fault, Result};
use hb_policy::Keep;
use hb_records::{mask_strings, mask_text};
use serde::Deserialize;
use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::daemon::Daemon;
use crate::home::{check_name, unrecorded};

#[derive(Deserialize)]
pub(super) struct Share {
    run: String,
    /// By name, as the person has left them.
    texts: BTreeMap<String, String>,
    /// Files of the record, each with its masked form in Base64 if it has one.
    files: BTreeMap<String, Option<String>>,
}

impl Daemon {
    /// What the texts are made of. A task's words, and the records of an older hb, still have the values of queries.
    pub(super) fn review(&self, run: &str) -> Result<Value> {
        let (writes, all) = (self.requests(run, true)?, self.requests(run, false)?);
        let mut review = json!({ "report": self.report(run)?, "writes": writes, "all": all });
        for part in
            ["/writes", "/all", "/report/asked", "/report/summary", "/report/page", "/report/steps"]
        {
            if let Some(part) = review.pointer_mut(part) {
                mask_strings(part, &|text| mask_text(text, Keep::Names));
            }
        }
        Ok(review)
    }

    pub(super) fn share(&self, share: &Share) -> Result<Value> {
        let (run, folder) = (&share.run, self.folder_of(&share.run)?);
        share.texts.keys().try_for_each(|name| check_name(name, "a text"))?;
        let (file, draft) = self
            .records
            .create_draft(run, "shares", &format!("hb-{run}.zip"))
            .map_err(unrecorded)?;
        if let Err(error) = self.pack(share, file) {
            draft.discard();
            return Err(Fault::system("build the archive", error));
        }
        let path = self.records.keep_draft(draft).map_err(unrecorded)?;
        Ok(json!({ "whole": folder.join(&path).to_string_lossy(), "path": path }))
    }

    fn pack(&self, share: &Share, file: File) -> io::Result<()> {
        let (mut archive, options) = (ZipWriter::new(file), SimpleFileOptions::default());
        for (name, text) in &share.texts {
            archive.start_file(format!("{name}.txt"), options)?;
            archive.write_all(text.as_bytes())?;
        }
        for (path, masked) in &share.files {
            let recorded = self.records.file(&share.run, path).map_err(io::Error::other)?;
            let recorded =
                recorded.ok_or_else(|| io::Error::other(format!("{path} is not in the record")))?;
            archive.start_file(path, options)?;
            match masked {
                Some(masked) => {
                    archive.write_all(&BASE64_STANDARD.decode(masked).map_err(io::Error::other)?)?
                }
                None => drop(io::copy(&mut File::open(recorded)?, &mut archive)?),
            }
        }
        archive.finish()?.sync_all()
    }
}
