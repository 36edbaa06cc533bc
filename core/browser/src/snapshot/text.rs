//! A page as text: all of it, a part, its changes, or the lines that match a search.

use std::cmp::Reverse;

use hb_api::browser::{Found, Output, Snapshot};
use hb_api::{Code, Fault, Result};

use super::large::{IfLarge, search_remarks, snapshot_remarks};
use super::tree::{Controls, fetch_tree};
use crate::cdp::types::FrameId;
use crate::outline::{
    Coverage, Item, Line, Printer, SnapshotForm, all_items, lines, normalize, outline, relevance,
};
use crate::page::Page;
use crate::performed::{Performed, Piece};
use crate::state::{LoadPhase, SecretScan, stale_ref};

pub(crate) struct Snapshots<'a>(pub(crate) &'a Page);

#[derive(Clone, Copy)]
pub(crate) enum SearchMode {
    /// A line must contain every word of the query.
    AllWords,
    /// The query describes an element, not necessarily in the page's own words.
    Description,
}

impl Snapshots<'_> {
    pub(crate) async fn take(&self, form: SnapshotForm) -> Result<Performed> {
        self.refresh(form, self.start_of(form)?).await?;
        self.continue_at(0)
    }

    /// The lines that differ from the previous snapshot of the same form.
    pub(crate) async fn take_changes(&self, form: SnapshotForm) -> Result<Performed> {
        let previous = self.refresh(form, self.start_of(form)?).await?;
        self.0.with_tab(|tab| tab.snapshots.keep_changes_since(&previous))?;
        self.continue_at(0)
    }

    /// A piece of the latest result. The page is not read again.
    pub(crate) fn continue_at(&self, offset: usize) -> Result<Performed> {
        self.0.with_tab(|tab| {
            let output = Output::Snapshot(piece(&tab.snapshots.last_result, offset)?);
            let remarks = snapshot_remarks(tab.snapshots.last_coverage);
            Ok(Performed { output, remarks, attachment: None })
        })?
    }

    /// A whole snapshot without its refs, to compare with that of another run.
    pub(crate) async fn without_refs(&self) -> Result<String> {
        self.0.require_usable()?;
        if self.0.with_tab(|tab| tab.phase)? == LoadPhase::Fetching {
            return Err(Fault::browser("the page is navigating"));
        }
        self.refresh(SnapshotForm::default(), IfLarge::Fail).await?;
        let text = self.0.with_tab(|tab| std::mem::take(&mut tab.snapshots.last_result))?;
        let mut parts = text.split(" [ref=");
        let start = parts.next().unwrap_or_default().to_owned();
        Ok(parts.fold(start, |text, part| text + part.split_once(']').unwrap_or_default().1))
    }

    fn start_of(&self, form: SnapshotForm) -> Result<IfLarge<'static>> {
        let root = form.scope.map(|scope| self.0.element(scope)).transpose()?;
        Ok(IfLarge::ReadStart(root.map(|element| element.node)))
    }

    /// Takes a snapshot into the tab's cache. Returns the previous one of the same form.
    async fn refresh(&self, form: SnapshotForm, if_large: IfLarge<'_>) -> Result<String> {
        let page = self.0;
        let root = form.scope.map(|scope| page.element(scope)).transpose()?;
        let tree = fetch_tree(page, page.frame_of(form.scope)?, Controls::All, if_large).await?;
        let coverage = tree.coverage;
        let items = match (outline(tree, root.map(|element| element.node)), form.scope) {
            (None, Some(scope)) => return Err(stale_ref(scope, "its element is gone or hidden")),
            (items, _) => items.unwrap_or_default(),
        };
        let state = &mut *page.state.lock();
        state.takeover.needs_new_snapshot = false;
        let mut printer = Printer(&mut |item| state.ref_of(item));
        let text = if form.controls_only { printer.controls(&items) } else { printer.page(&items) };
        let cache = &mut page.tab(state)?.snapshots;
        if form.scope.is_none() {
            cache.keep_outline(items, coverage);
        }
        cache.last_coverage = coverage;
        Ok(cache.store(form, text))
    }

    pub(crate) async fn search(&self, query: &str, mode: SearchMode) -> Result<Performed> {
        let query = normalize(query);
        if query.is_empty() {
            return Err(Fault::new(Code::Usage, "There is nothing to find.", "Give some words."));
        }
        let (items, coverage) = self.read(IfLarge::Search(&query)).await?;
        let scored = |line: &Line<'_>| match mode.score(&query, &line.searchable_text()) {
            0 => None,
            with_urls => Some((mode.score(&query, &line.visible_text()), with_urls)),
        };
        let all = lines(&items);
        let mut found: Vec<_> = all.iter().filter_map(|line| Some((scored(line)?, line))).collect();
        found.sort_by_key(|(score, _)| Reverse(*score));

        let state = &mut *self.0.state.lock();
        state.takeover.needs_new_snapshot = false;
        let mut printer = Printer(&mut |item| state.ref_of(item));
        let listed = found.iter().take(mode.limit());
        let text: String = listed.map(|(_, line)| printer.search_result(line)).collect();
        let count = found.len();
        self.0.tab(state)?.snapshots.keep_outline(items, coverage);
        let output = Output::Found(Found { found: count, lines: piece(&text, 0)? });
        let mut performed = Performed::listing(output, "best lines", mode.limit(), count);
        performed.remarks.extend(search_remarks(coverage));
        Ok(performed)
    }

    /// All names and texts of the page, normalized for searching.
    ///
    /// With `sought`, it may lack a slow frame, and the parts of a large page that cannot contain that. Without, either
    /// makes it fail. It always lacks a frame that is still loading.
    pub(crate) async fn searchable_text(&self, sought: Option<&str>) -> Result<String> {
        let if_large = sought.map_or(IfLarge::Fail, IfLarge::Search);
        let tree = fetch_tree(self.0, self.0.main_frame()?, Controls::All, if_large).await?;
        if sought.is_none() && tree.lacks_slow_frame {
            return Err(Fault::browser("a frame does not answer"));
        }
        let items = outline(tree, None).unwrap_or_default();
        Ok(normalize(&all_items(&items).flat_map(|item| [&item.name, " "]).collect::<String>()))
    }

    async fn read(&self, if_large: IfLarge<'_>) -> Result<(Vec<Item>, Coverage)> {
        let tree = fetch_tree(self.0, self.0.main_frame()?, Controls::All, if_large).await?;
        let coverage = tree.coverage;
        Ok((outline(tree, None).unwrap_or_default(), coverage))
    }

    /// Finds the page's secret fields. Some show only by their accessible names, so this reads its tree.
    pub(crate) async fn scan_for_secrets(&self) -> Result<()> {
        self.scan_frame(self.0.main_frame()?).await
    }

    /// The same for one frame, unless that is done. A scan of the page passes over a frame that is slow or new.
    pub(crate) async fn complete_secret_scan(&self, frame: &FrameId) -> Result<()> {
        if self.is_unscanned(frame) { self.scan_frame(frame.clone()).await } else { Ok(()) }
    }

    async fn scan_frame(&self, frame: FrameId) -> Result<()> {
        fetch_tree(self.0, frame, Controls::All, IfLarge::OnlyFindSecrets).await.map(drop)
    }

    /// Whether the page's present document has yet to be scanned for secret fields.
    pub(crate) fn needs_secret_scan(&self) -> bool {
        self.is_unscanned(&self.0.main_frame().unwrap_or_default())
    }

    fn is_unscanned(&self, frame: &FrameId) -> bool {
        let scan = self.0.state.lock().frames.get(frame).map(|frame| frame.secret_scan);
        matches!(scan, Ok(SecretScan::NotScanned | SecretScan::Unfinished))
    }
}

impl SearchMode {
    /// The most lines that a result lists.
    fn limit(self) -> usize {
        match self {
            Self::AllWords => 50,
            Self::Description => 20,
        }
    }

    /// A line that does not match scores 0.
    fn score(self, query: &str, line: &str) -> usize {
        match self {
            Self::Description => relevance(query, line),
            Self::AllWords if line.contains(query) => 2,
            Self::AllWords => query.split(' ').all(|word| line.contains(word)).into(),
        }
    }
}

fn piece(text: &str, offset: usize) -> Result<Snapshot> {
    let Piece { text, next_offset } = Piece::of(text, offset)?;
    Ok(Snapshot { snapshot: text.into(), next_offset })
}
