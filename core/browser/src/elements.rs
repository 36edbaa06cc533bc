//! What callers ask about a page's elements outside a command, mostly to record and replay routines.

use std::time::Duration;

use hb_api::Result;
use hb_api::browser::{Command, Locator, Motion, Ref};
use tokio::time::timeout;

use crate::attempt::Attempt;
use crate::dom::Dom;
use crate::page::Page;
use crate::settle::wait_for_document;
use crate::snapshot::{Locators, Snapshots};
use crate::state::origin_of;

/// After this the command goes ahead without a locator, and reports any trouble with the page itself.
const TRACE_TIMEOUT: Duration = Duration::from_secs(3);

/// The elements of the current tab.
pub struct Elements<'a>(pub(crate) &'a Page);

/// Where a command takes place, in a form that another run can find again.
#[derive(Clone, Default)]
pub struct Trace {
    /// The index of its tab among the open ones.
    pub tab: usize,
    /// Its element, if a locator can name that.
    pub target: Option<Locator>,
}

impl Elements<'_> {
    /// The role and name of an element.
    pub fn label(&self, target: Ref) -> Option<String> {
        self.0.element(target).ok().map(|element| element.label)
    }

    /// Whether an element is a `<select>`, or the label of one.
    pub async fn is_select(&self, target: Ref) -> Result<bool> {
        Dom(self.0).control(target).await?.is_select().await
    }

    /// The ref of the one element that `locator` names in the page as it is now.
    pub async fn locate(&self, locator: &Locator) -> Result<Ref> {
        self.0.require_usable()?;
        wait_for_document(self.0).await;
        Locators(self.0).resolve(locator).await
    }

    /// The locators of the controls that the page had when it was last read, and the number left out.
    pub fn controls(&self) -> (Vec<Locator>, usize) {
        Locators(self.0).controls()
    }

    /// A whole snapshot without its refs, to compare with that of another run.
    pub async fn page_text(&self) -> Result<String> {
        Snapshots(self.0).without_refs().await
    }
}

impl Attempt {
    /// Describes where `command` is about to act.
    ///
    /// For a command with a ref, this needs no call to the browser after a snapshot of the whole page.
    pub async fn trace(&self, command: &Command) -> Trace {
        let target = timeout(TRACE_TIMEOUT, locator_for(&self.page, command)).await.ok().flatten();
        let state = self.page.state.lock();
        let number = match command {
            Command::CloseTab { tab: Some(number) } => *number,
            _ => self.page.number(&state),
        };
        let index = state.tabs.iter().position(|tab| tab.number == number);
        Trace { tab: index.unwrap_or_default(), target }
    }

    /// The origin of the document that would receive the text of `command`. Empty if it has none.
    pub async fn text_origin(&self, command: &Command) -> Result<String> {
        let page = &self.page;
        let frame = match (command.target(), command) {
            (Some(target), _) => page.element(target)?.frame,
            (None, Command::Dialog { .. }) => {
                let state = &mut *page.state.lock();
                page.dialog_tab(state).map(|tab| tab.main_frame.clone()).unwrap_or_default()
            }
            (None, _) => {
                page.require_usable_for(command)?;
                let focused = Dom(page).path_to(None).await?.pop();
                focused.map_or_else(|| page.main_frame(), |(node, _)| Ok(node.frame.clone()))?
            }
        };
        let state = page.state.lock();
        let mut origins = state.frames.ancestor_urls(&frame).map(|url| origin_of(url.as_str()));
        Ok(origins.find(|origin| !origin.is_empty()).unwrap_or_default())
    }
}

async fn locator_for(page: &Page, command: &Command) -> Option<Locator> {
    page.require_usable_for(command).ok()?;
    let locators = Locators(page);
    match (command.target(), command) {
        (Some(target), _) => locators.of_element(&page.element(target).ok()?).await.ok()?,
        (None, Command::Mouse { at, motion: Motion::Click { .. } | Motion::Move, .. }) => {
            locators.hit_test(*at).await.ok()?.locator
        }
        (None, Command::Write { .. }) => locators.hit_test(None).await.ok()?.locator,
        _ => None,
    }
}
