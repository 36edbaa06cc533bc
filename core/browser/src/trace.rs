//! What a command is about to act on, in a form that another run can find again.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use crate::aim::MAX_NESTING;
use crate::cdp::Fields;
use crate::command::Command;
use crate::fault::{Fault, Result};
use crate::mouse::{Motion, Point};
use crate::node::Node;
use crate::snapshot::Locator;
use crate::state::{Element, OWN_TAB};
use crate::{Attempt, Browser};

/// How far above the element at a point its control may be.
const MAX_ANCESTORS: usize = 6;

/// The command goes ahead without its trace after this, and then says itself what is wrong with the page.
const TO_TRACE: Duration = Duration::from_secs(3);

/// Where a command takes place.
#[derive(Clone, Default)]
pub struct Trace {
    /// The place of its tab among the open ones, from 0.
    pub tab: usize,
    /// Its element, if that can be named.
    pub target: Option<Locator>,
}

impl Browser {
    /// It costs a command with a ref no call to the browser, if the last snapshot was of the whole page.
    pub async fn trace(&self, command: &Command, attempt: &Attempt) -> Trace {
        let finding = async {
            self.check_page(command).ok()?;
            match (command.target(), command) {
                (Some(name), _) => {
                    let element = self.state().element(name).ok()?;
                    self.locator_of(&element.frame, &[element.node], false).await.ok()?
                }
                (None, Command::Mouse { at, motion: Motion::Click { .. } | Motion::Move, .. }) => {
                    self.element_at(*at).await.ok()?.1
                }
                (None, Command::Write { .. }) => self.element_at(None).await.ok()?.1,
                _ => None,
            }
        };
        let target =
            OWN_TAB.scope(attempt.tab.clone(), timeout(TO_TRACE, finding)).await.ok().flatten();
        let number = match command {
            Command::CloseTab { tab: Some(number) } => *number,
            _ => attempt.tab.load(std::sync::atomic::Ordering::Relaxed),
        };
        Trace {
            tab: self.tab_numbers().0.iter().position(|it| *it == number).unwrap_or_default(),
            target,
        }
    }

    /// The open tabs, oldest first, and the current one.
    pub fn tab_numbers(&self) -> (Vec<u32>, u32) {
        let state = self.state();
        (state.tabs.keys().copied().collect(), state.current)
    }

    /// The HTTP status of the current page, if that is an error.
    pub fn page_error(&self) -> Option<u64> {
        self.state().tab().ok()?.status.filter(|status| *status >= 400)
    }

    /// The control or the text at a point, or else with the focus.
    pub(crate) async fn element_at(
        &self,
        point: Option<Point>,
    ) -> Result<(Element, Option<Locator>)> {
        let (hit, _) =
            self.path_to(point).await?.pop().ok_or_else(|| Fault::browser("nothing is there"))?;
        let (frame, mut ids) = (hit.frame.clone(), Vec::new());
        let mut next = hit.follow("control", json!([])).await?;
        while let Some(node) = next.filter(|_| ids.len() < MAX_ANCESTORS) {
            ids.push(node.describe().await?.number("/backendNodeId") as i64);
            next = node.follow("parent", json!([])).await?;
        }
        let mut locator = self.locator_of(&frame, &ids, true).await?;
        if locator.is_none() && point.is_some() {
            let text = hit.run("text", json!([])).await?;
            locator = self.locator_of_text(&frame, text.text(""));
        }
        let label =
            locator.as_ref().and_then(|it| it.last()).map(ToString::to_string).unwrap_or_default();
        // On these, the point itself is what counts.
        let locator = locator
            .filter(|_| !["canvas", "slider", "video"].iter().any(|it| label.starts_with(it)));
        Ok((Element { frame, node: 0, label }, locator))
    }

    /// The element at a point, or else with the focus, in each frame and shadow root on the way in. Each has its description.
    pub(crate) async fn path_to(&self, mut point: Option<Point>) -> Result<Vec<(Node<'_>, Value)>> {
        let (mut root, mut path) =
            (self.document(&self.main_frame()?).await?, Vec::<(Node<'_>, Value)>::new());
        for _ in 0..MAX_NESTING {
            let verb = if point.is_some() { "at" } else { "focused" };
            let Some(found) =
                root.follow(verb, json!(Vec::from_iter(point.into_iter().flatten()))).await?
            else {
                return Ok(path);
            };
            let about = found.describe().await?;
            // A point on a host's own box gives the host again.
            if path.last().is_some_and(|(node, last)| node.frame == found.frame && *last == about) {
                return Ok(path);
            }
            let mut shadows = about.list("/shadowRoots").iter();
            let shadow = shadows.find(|root| root.text("/shadowRootType") != "user-agent");
            let inner = match (about.text("/frameId"), shadow) {
                (_, Some(root)) => {
                    Some(self.node_in(&found.frame, root.number("/backendNodeId") as i64).await?)
                }
                (frame, None) if frame.is_empty() || frame == found.frame => None,
                (frame, None) => {
                    if let Some(outer) = point {
                        point = serde_json::from_value(found.run("intoFrame", json!(outer)).await?)
                            .ok()
                            .or(point);
                    }
                    Some(self.document(frame).await?)
                }
            };
            path.push((found, about));
            let Some(inner) = inner else { return Ok(path) };
            root = inner;
        }
        Err(Fault::browser("its frames are nested too deeply"))
    }
}
