//! A page as text: whole, in part, as its changes, or as the lines that have some words.

mod likeness;
mod lines;
mod locate;
mod locator;
mod outline;
mod spans;
mod tree;

use std::time::Duration;

use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use self::lines::{Printer, each, lines};
pub use self::locator::{Hop, Locator};
use self::outline::{Item, outline};
use self::tree::Tree;
use crate::Browser;
use crate::command::{Command, Ref};
use crate::fault::{Code, Fault, Result, clip};
use crate::perform::merge;
use crate::state::{Phase, stale};
use crate::text::{listed_of, piece};

const MAX_FOUND: usize = 50;
const MAX_ALIKE: usize = 20;

/// The forms of which a tab keeps its last snapshot.
const MAX_KEPT: usize = 8;

/// A tab's earlier snapshots.
#[derive(Default)]
pub(crate) struct Taken {
    /// The text of the last result, to read on in.
    last: String,
    /// Each with its scope, and whether it had only controls.
    forms: Vec<((Option<Ref>, bool), String)>,
    /// The whole page as it was last read, in which an element is named for a routine.
    items: Vec<Item>,
}

impl Browser {
    pub(crate) async fn snapshot(
        &self,
        scope: Option<Ref>,
        interactive: bool,
        changes: bool,
    ) -> Result<Value> {
        let element = scope.map(|name| self.state().element(name)).transpose()?;
        let frame =
            element.as_ref().map_or_else(|| self.main_frame(), |it| Ok(it.frame.clone()))?;
        let tree = self.tree(frame, 0).await?;
        let items = match (outline(tree, element.map(|it| it.node)), scope) {
            (None, Some(name)) => return Err(stale(name, "its element is gone or hidden")),
            (items, _) => items.unwrap_or_default(),
        };
        let state = &mut *self.state();
        state.is_unread = false;
        let (mut printer, mut text) = (Printer(state), String::new());
        if interactive {
            each(&items, &mut |item| {
                if item.is_control {
                    text += &format!("- {}\n", printer.item(item, false));
                }
            });
        } else {
            let mut all = Vec::new();
            lines(&items, 0, &mut all);
            text.extend(all.iter().map(|line| printer.indented(line)));
        }
        let (taken, form) = (&mut state.tab()?.snapshots, (scope, interactive));
        let earlier = taken.forms.iter().position(|(kept, _)| *kept == form);
        let earlier = earlier.map(|at| taken.forms.remove(at).1).unwrap_or_default();
        taken.last = if changes { difference(&earlier, &text) } else { text.clone() };
        taken.forms.insert(0, (form, text));
        taken.forms.truncate(MAX_KEPT);
        if scope.is_none() {
            taken.items = items;
        }
        piece("snapshot", &taken.last, 0)
    }

    /// A whole snapshot without its refs, to compare with that of another run.
    pub async fn page_text(&self) -> Result<String> {
        self.check_page(&Command::Frames {})?;
        if self.state().tab()?.progress.phase == Phase::Fetching {
            return Err(Fault::browser("the page is leaving"));
        }
        self.snapshot(None, false, false).await?;
        let marked = std::mem::take(&mut self.state().tab()?.snapshots.last);
        let mut parts = marked.split(" [ref=");
        let start = parts.next().unwrap_or_default().to_owned();
        Ok(parts.fold(start, |text, part| text + part.split_once(']').unwrap_or_default().1))
    }

    pub(crate) fn read_on(&self, offset: usize) -> Result<Value> {
        piece("snapshot", &self.state().tab()?.snapshots.last, offset)
    }

    /// With `is_loose`, `query` is a description, and need not have the page's own words.
    pub(crate) async fn find(&self, query: &str, is_loose: bool) -> Result<Value> {
        let query = folded(query);
        if query.is_empty() {
            return Err(Fault::new(Code::Usage, "There is nothing to find.", "Give some words."));
        }
        let items = items(self.tree(self.main_frame()?, 0).await?);
        let mut all = Vec::new();
        lines(&items, 0, &mut all);
        let mut found: Vec<_> = all.iter().map(|line| (folded(&line.words()), line)).collect();
        if is_loose {
            found.retain(|(words, _)| likeness::score(&query, words) > 0);
            found
                .sort_by_cached_key(|(words, _)| std::cmp::Reverse(likeness::score(&query, words)));
        } else {
            found.retain(|(words, _)| query.split(' ').all(|word| words.contains(word)));
            found.sort_by_key(|(words, _)| !words.contains(&query));
        }
        let mut state = self.state();
        state.is_unread = false;
        let mut printer = Printer(&mut state);
        let most = if is_loose { MAX_ALIKE } else { MAX_FOUND };
        let shown = found.iter().take(most).map(|(_, line)| printer.line(line, true));
        // The ref of a long text is at its end.
        let short = |line: String| match line.rsplit_once(" [ref=") {
            Some((start, end)) => format!("{} [ref={}\n", clip(start, 600), clip(end.trim(), 300)),
            None => clip(line.trim_end(), 600) + "\n",
        };
        let text: String = shown.map(short).collect();
        let result = merge(piece("snapshot", &text, 0)?, json!({ "found": found.len() }));
        let result = merge(result, listed_of("best lines", most, found.len()));
        state.tab().map(|tab| tab.snapshots.items = items).map(|()| result)
    }

    /// All names, texts and values of the page, folded.
    pub(crate) async fn plain_text(&self) -> Result<String> {
        let (items, mut text) = (items(self.tree(self.main_frame()?, 0).await?), String::new());
        each(&items, &mut |item| text.extend([&item.name, " "]));
        Ok(folded(&text))
    }
}

fn items(tree: Tree) -> Vec<Item> {
    outline(tree, None).unwrap_or_default()
}

/// `text` in lower case, with single spaces.
pub(crate) fn folded(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

fn difference(old: &str, new: &str) -> String {
    let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old, new);
    let lines = diff.iter_all_changes().filter_map(|change| match change.tag() {
        ChangeTag::Equal => None,
        ChangeTag::Delete => Some(format!("removed: {}", change.value().trim_start())),
        ChangeTag::Insert => Some(format!("added: {}", change.value().trim_start())),
    });
    lines.collect()
}
