//! Builds an archive of a run from what the user has reviewed. Nothing is uploaded.

use std::fs::File;
use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::{Fault, Result};
use hb_policy::Keep;
use hb_run::Services;
use hb_store::home::check_name;
use hb_store::mask::{mask_strings, mask_text};
use hb_store::records::Records;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::protocol::{ArchiveContents, ArchiveLocation, RequestFilter, ShareReview};
use super::report;
use crate::history;

/// The data that the archive's texts are made from.
///
/// It is masked more strictly than the records, which keep the query values in a task or a summary.
pub(crate) fn review(services: &Services, run: &str) -> Result<ShareReview> {
    let mut writes = report::requests(&services.records, run, RequestFilter::Writes)?;
    let mut all = report::requests(&services.records, run, RequestFilter::All)?;
    let mut report = report::run_report(services, run)?;
    mask(&mut writes.requests)?;
    mask(&mut all.requests)?;
    mask(&mut report.details.setup.asked)?;
    mask(&mut report.record.summary)?;
    mask(&mut report.page)?;
    mask(&mut report.details.steps)?;
    Ok(ShareReview { report, writes, all })
}

/// Masks every string in `data`, so that a field that is added later is masked too.
fn mask<T: Serialize + DeserializeOwned>(data: &mut T) -> Result<()> {
    let masked = serde_json::to_value(&*data).and_then(|mut json| {
        mask_strings(&mut json, &|text| mask_text(text, Keep::Names));
        serde_json::from_value(json)
    });
    *data = masked.map_err(|error| Fault::system("mask the record", error))?;
    Ok(())
}

pub(crate) fn build_archive(
    records: &Records,
    contents: &ArchiveContents,
) -> Result<ArchiveLocation> {
    let run = &contents.run;
    let folder = history::folder_of(records, run)?;
    contents.texts.keys().try_for_each(|name| check_name(name, "a text"))?;
    let (file, part) = records.files.create(run, "shares", &format!("hb-{run}.zip"))?;
    if let Err(error) = write_zip(records, contents, file) {
        part.discard();
        return Err(Fault::system("build the archive", error));
    }
    let path = records.files.complete(part)?;
    Ok(ArchiveLocation { absolute_path: folder.join(&path).to_string_lossy().into(), path })
}

fn write_zip(records: &Records, contents: &ArchiveContents, file: File) -> io::Result<()> {
    let mut archive = ZipWriter::new(file);
    let options = SimpleFileOptions::default();
    for (name, text) in &contents.texts {
        archive.start_file(format!("{name}.txt"), options)?;
        archive.write_all(text.as_bytes())?;
    }
    for (path, masked) in &contents.files {
        let original = records.files.locate(&contents.run, path).map_err(io::Error::other)?;
        let original =
            original.ok_or_else(|| io::Error::other(format!("{path} is not in the record")))?;
        archive.start_file(path, options)?;
        match masked {
            Some(masked) => {
                archive.write_all(&BASE64_STANDARD.decode(masked).map_err(io::Error::other)?)?
            }
            None => drop(io::copy(&mut File::open(original)?, &mut archive)?),
        }
    }
    archive.finish()?.sync_all()
}
