//! What callers ask about a page's elements outside a command, mostly to record and replay routines.

use std::time::Duration;

use hb_api::Result;
use hb_api::browser::{Command, Locator, Motion, Point, Ref};
use tokio::time::timeout;

use crate::attempt::Attempt;
use crate::dom::Dom;
use crate::page::Page;
use crate::screenshot::Screenshots;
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
    /// The same for the element that it drops that one on.
    pub destination: Option<Locator>,
    /// For a click on a point of a screenshot, that point in the viewport.
    pub point: Option<Point>,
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
        let trace = timeout(TRACE_TIMEOUT, places_of(&self.page, command)).await.ok().flatten();
        let state = self.page.state.lock();
        let number = match command {
            Command::CloseTab { tab: Some(number) } => *number,
            _ => self.page.number(&state),
        };
        let index = state.tabs.iter().position(|tab| tab.number == number);
        Trace { tab: index.unwrap_or_default(), ..trace.unwrap_or_default() }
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

async fn places_of(page: &Page, command: &Command) -> Option<Trace> {
    page.require_usable_for(command).ok()?;
    let of_ref =
        async |target| Locators(page).of_element(&page.element(target).ok()?).await.ok()?;
    let hit = async |point| Locators(page).hit_test(point).await.ok()?.locator;
    let mut trace = Trace::default();
    if let Command::Drag { onto, .. } = command {
        trace.destination = of_ref(*onto).await;
    }
    trace.target = match (command.target(), command) {
        (Some(target), _) => of_ref(target).await,
        (None, Command::Click { at: Some(at), .. }) => {
            trace.point = Some(Screenshots(page).point_in_view(at.0).await.ok()?);
            hit(trace.point).await
        }
        (None, Command::Mouse { at, motion: Motion::Click { .. } | Motion::Move, .. }) => {
            hit(*at).await
        }
        (None, Command::Write { .. }) => hit(None).await,
        _ => None,
    };
    Some(trace)
}
