//! What can be asked about adapters without running one.

use hb_browser::{Code, Fault, Result, listed_of, merge};
use hb_records::Records;
use serde_json::{Value, json};

use super::{Adapter, Entry, Library, how_to_call, serves};
use crate::home::{Home, unrecorded};
use crate::project::shown;
use crate::reply::Reply;

const MAX_BROKEN: usize = 100;

/// The sites with no adapter that `recommend` names.
const MAX_LACKING: usize = 10;

pub(super) struct Catalog {
    library: Library,
    records: Records,
}

impl Catalog {
    pub(super) fn read(home: &Home) -> Result<Self> {
        Ok(Self { library: Library::read(home), records: home.records()? })
    }

    pub(super) fn list(&self) -> Result<Reply> {
        let describe = |(entry, why): (&Entry, &str)| json!({ "name": entry.name, "source": entry.source, "file": shown(&entry.file), "error": why });
        let broken: Vec<_> = self.library.broken().take(MAX_BROKEN).map(describe).collect();
        let note = match self.library.broken().count().saturating_sub(MAX_BROKEN) {
            0 if self.library.entries.is_empty() => {
                "Write one with `hb site new NAME`, or add a repository with `hb site source add URL`.".into()
            }
            0 => Value::Null,
            more => format!("More files are broken: {more}.").into(),
        };
        Ok(listing(self.rows(self.library.working())?)
            .with(json!({ "broken": broken, "note": note })))
    }

    pub(super) fn search(&self, text: &str) -> Result<Reply> {
        let text = text.to_lowercase();
        if text.trim().is_empty() {
            return Err(Fault::new(
                Code::Usage,
                "There is nothing to search for.",
                "Give a word, or use `list`.",
            ));
        }
        let has_all = |(_, adapter): &(_, &Adapter)| {
            let about =
                [&adapter.name, &adapter.description, &adapter.domain().unwrap_or_default()];
            let about = about.map(|it| it.to_lowercase()).join(" ");
            let is_its_url = |word: &str| {
                let site = word.split_once("://").and_then(|(_, rest)| rest.split('/').next());
                site.is_some_and(|site| serves(adapter, site))
            };
            text.split_whitespace().all(|word| about.contains(word) || is_its_url(word))
        };
        self.rows(self.library.working().filter(has_all)).map(listing)
    }

    pub(super) fn info(&self, name: &str) -> Result<Reply> {
        let (entry, adapter) = self.library.find(name)?;
        let row = self.rows([(entry, adapter)].into_iter())?.pop().unwrap_or_default();
        let more = json!({
            "capabilities": adapter.capabilities, "file": shown(&entry.file), "sha256": adapter.sha256,
            "overrides": entry.overrides, "grants": self.records.grants(adapter.id()).map_err(unrecorded)?,
        });
        Ok(Reply::ok(row).with(how_to_call(adapter)).with(more).marked_as_files())
    }

    pub(super) fn recommend(&self) -> Result<Reply> {
        let mut sites = self.records.opened_sites().map_err(unrecorded)?;
        sites.retain(|(site, _)| site != "about:blank");
        let runs_at = |adapter: &Adapter| -> u32 {
            sites.iter().filter(|(site, _)| serves(adapter, site)).map(|(_, runs)| runs).sum()
        };
        let mut fitting: Vec<_> = self.library.working().filter(|it| runs_at(it.1) > 0).collect();
        fitting.sort_by_cached_key(|it| std::cmp::Reverse(runs_at(it.1)));
        let rows = self.rows(fitting.iter().copied())?.into_iter().zip(&fitting);
        let rows = rows.map(|(row, it)| merge(row, json!({ "runs": runs_at(it.1) })));
        let lacking = sites.iter().filter(|(site, _)| !fitting.iter().any(|it| serves(it.1, site)));
        let cut =
            listed_of("most used sites with no adapter", MAX_LACKING, lacking.clone().count());
        let lacking =
            lacking.take(MAX_LACKING).map(|(site, runs)| json!({ "site": site, "runs": runs }));
        let note = sites.is_empty().then_some("No run on this machine has opened a site yet.");
        Ok(listing(rows.collect())
            .with(json!({ "lacking": lacking.collect::<Vec<_>>(), "note": note }))
            .with(cut))
    }

    fn rows<'a>(
        &self,
        those: impl Iterator<Item = (&'a Entry, &'a Adapter)>,
    ) -> Result<Vec<Value>> {
        let approved = self.records.approved_adapters().map_err(unrecorded)?;
        let row = |(entry, adapter): (&Entry, &Adapter)| {
            let approval = match approved.get(&adapter.name) {
                Some(hash) if *hash == adapter.sha256 => "approved",
                Some(_) => "changed",
                None => "new",
            };
            json!({
                "name": adapter.name, "description": adapter.description, "domain": adapter.domain(),
                "read_only": adapter.is_read_only, "source": entry.source, "approval": approval,
            })
        };
        Ok(those.map(row).collect())
    }
}

fn listing(adapters: Vec<Value>) -> Reply {
    Reply::ok(json!({ "adapters": adapters })).marked_as_files()
}
