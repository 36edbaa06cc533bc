//! `hb site list`, `search`, `info` and `recommend`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hb_api::{Code, Fault, Result, Untrusted};
use hb_store::adapter::{Adapter, Library, LibraryEntry};
use hb_store::disk::display_path;
use hb_store::home::Home;
use hb_store::records::Records;
use url::{Position, Url};

use super::listing::{
    AdapterInfo, AdapterList, AdapterRow, AllAdapters, ApprovalState, BrokenAdapter,
    Recommendation, UsedSite,
};

/// The most broken files that `list` names.
const MAX_BROKEN: usize = 100;

/// The most sites without an adapter that `recommend` names.
const MAX_LACKING: usize = 10;

pub(super) struct Catalog {
    library: Library,
    records: Records,
    /// The SHA-256 that the user has approved for each name.
    approved: BTreeMap<String, String>,
}

impl Catalog {
    pub(super) fn read(home: &Home) -> Result<Self> {
        let records = home.records()?;
        Ok(Self {
            library: Library::read(home),
            approved: records.adapters.approved_hashes()?,
            records,
        })
    }

    pub(super) fn list(&self) -> AllAdapters {
        let broken = self.library.broken().take(MAX_BROKEN).map(|(entry, error)| BrokenAdapter {
            name: entry.name.as_str().into(),
            source: entry.source.clone(),
            file: display_path(&entry.file).into(),
            error: error.into(),
        });
        let note = match self.library.broken().count().saturating_sub(MAX_BROKEN) {
            0 if self.library.entries.is_empty() => Some(
                "Write one with `hb site new NAME`, or add a repository with `hb site source add URL`.".into(),
            ),
            0 => None,
            more => Some(format!("More files are broken: {more}.")),
        };
        AllAdapters { working: self.matching(|_| true), broken: broken.collect(), note }
    }

    /// The adapters that match every word of `text`. A URL matches the adapters for its site.
    pub(super) fn search(&self, text: &str) -> Result<AdapterList> {
        let text = text.to_lowercase();
        if text.trim().is_empty() {
            let next = "Give a word, or use `list`.";
            return Err(Fault::new(Code::Usage, "There is nothing to search for.", next));
        }
        Ok(self.matching(|adapter| {
            let domain = adapter.domain().unwrap_or_default();
            let about = format!("{} {} {domain}", adapter.name, adapter.description).to_lowercase();
            let is_served =
                |url: Url| adapter.serves(&url[Position::BeforeHost..Position::AfterPort]);
            text.split_whitespace()
                .all(|word| about.contains(word) || Url::parse(word).is_ok_and(is_served))
        }))
    }

    pub(super) fn info(&self, name: &str) -> Result<AdapterInfo> {
        let (entry, adapter) = self.library.find(name)?;
        Ok(AdapterInfo {
            row: self.row(entry, adapter),
            usage: adapter.how_to_call(),
            capabilities: adapter.capabilities.clone().into(),
            file: display_path(&entry.file).into(),
            sha256: adapter.sha256.clone(),
            overrides: entry.overrides.clone(),
            grants: self.records.adapters.grants(adapter.version())?,
        })
    }

    pub(super) fn recommend(&self) -> Result<Recommendation> {
        let mut sites = self.records.runs.opened_sites()?;
        sites.retain(|(site, _)| site != "about:blank");
        let with_runs = |(entry, adapter): (&LibraryEntry, &Adapter)| {
            let served = sites.iter().filter(|(site, _)| adapter.serves(site));
            let runs: u32 = served.map(|(_, runs)| runs).sum();
            (runs > 0).then(|| AdapterRow { runs: Some(runs), ..self.row(entry, adapter) })
        };
        let mut adapters: Vec<_> = self.library.working().filter_map(with_runs).collect();
        adapters.sort_by_key(|row| Reverse(row.runs));
        let mut lacking: Vec<_> = sites
            .iter()
            .filter(|(site, _)| !self.library.working().any(|(_, adapter)| adapter.serves(site)))
            .map(|(site, runs)| UsedSite { site: site.as_str().into(), runs: *runs })
            .collect();
        let cut = (lacking.len() > MAX_LACKING).then(|| {
            let count = lacking.len();
            format!(
                "Only the {MAX_LACKING} most used sites with no adapter are listed, of {count}."
            )
        });
        lacking.truncate(MAX_LACKING);
        let note = sites.is_empty().then(|| "No run on this machine has opened a site yet.".into());
        Ok(Recommendation { matching: AdapterList { adapters }, lacking, cut, note })
    }

    fn matching(&self, is_wanted: impl Fn(&Adapter) -> bool) -> AdapterList {
        let wanted = self.library.working().filter(|(_, adapter)| is_wanted(adapter));
        AdapterList { adapters: wanted.map(|(entry, adapter)| self.row(entry, adapter)).collect() }
    }

    fn row(&self, entry: &LibraryEntry, adapter: &Adapter) -> AdapterRow {
        AdapterRow {
            name: adapter.name.as_str().into(),
            description: adapter.description.as_str().into(),
            domain: adapter.domain().map(Untrusted::new),
            read_only: adapter.is_read_only,
            source: entry.source.clone(),
            approval: match self.approved.get(&adapter.name) {
                Some(hash) if *hash == adapter.sha256 => ApprovalState::Approved,
                Some(_) => ApprovalState::Changed,
                None => ApprovalState::New,
            },
            runs: None,
        }
    }
}
