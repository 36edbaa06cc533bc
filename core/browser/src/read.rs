//! The commands that read without a snapshot: `get`, `frames`, `wait` and the journals.

use std::time::Duration;

use hb_api::browser::{FrameInfo, Output, Property, PropertyValue, Ref, Since};
use hb_api::{Code, Fault, Result, clip};
use tokio::time::{Instant, sleep};

use crate::dom::{Dom, Node};
use crate::guards::Secrets;
use crate::outline::normalize;
use crate::page::Page;
use crate::performed::{Performed, Piece};
use crate::settle::{Settle, wait_for_document};
use crate::snapshot::Snapshots;
use crate::state::{Element, Journal, Ring};
use crate::tabs::TabControl;

const MAX_LISTED_FRAMES: usize = 200;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct Reader<'a>(pub(crate) &'a Page);

/// What `wait` waits for. All the conditions that are given must hold at once.
#[derive(Default, PartialEq)]
pub(crate) struct WaitConditions<'a> {
    pub(crate) has_text: Option<&'a str>,
    pub(crate) lacks_text: Option<&'a str>,
    pub(crate) url_contains: Option<&'a str>,
}

impl Reader<'_> {
    pub(crate) async fn property(
        &self,
        property: Property,
        target: Option<Ref>,
        attribute: Option<&str>,
        offset: usize,
    ) -> Result<Output> {
        let page = self.0;
        let text = match (property, target, attribute) {
            (Property::Url, None, None) => Some(TabControl(page).target_info().await?.url),
            (Property::Title, None, None) => Some(TabControl(page).target_info().await?.title),
            (Property::Text, _, None) => self.content(target).await?.text().await?,
            (Property::Html, _, None) => self.content(target).await?.html().await?,
            (Property::Value, Some(target), None) => {
                let field = Dom(page).control(target).await?;
                Secrets(page).refuse_field(&field).await?;
                field.value().await?
            }
            (Property::Attribute, Some(target), Some(name)) => {
                let node = Dom(page).by_ref(target).await?;
                if name.to_lowercase().contains("value") {
                    Secrets(page).refuse_field(&node).await?;
                }
                node.attribute(name).await?
            }
            _ => {
                let next = "`url` and `title` take no ref, `text` and `html` may, `value` needs \
                    one, and `attribute` needs a ref and a name.";
                return Err(Fault::new(Code::Usage, "These arguments do not go together.", next));
            }
        };
        let piece = text.map(|text| Piece::of(&text, offset)).transpose()?;
        let next_offset = piece.as_ref().and_then(|piece| piece.next_offset);
        Ok(Output::Property(PropertyValue {
            value: piece.map(|piece| piece.text.into()),
            next_offset,
        }))
    }

    async fn content(&self, target: Option<Ref>) -> Result<Node> {
        Dom(self.0).content_of(Dom(self.0).by_ref_or_document(target).await?).await
    }

    /// The frames inside the current tab, in the order in which their documents arrived.
    pub(crate) async fn frames(&self) -> Result<Performed> {
        let mut subframes: Vec<_> = {
            let mut state = self.0.state.lock();
            let current = state.tabs.current;
            let frames = state.frames.iter();
            let frames = frames.filter(|(_, frame)| frame.tab == current && frame.parent.is_some());
            frames.map(|(id, frame)| (frame.document, id.clone(), clip(&frame.url, 200))).collect()
        };
        subframes.sort();
        let count = subframes.len();
        let mut frames = Vec::new();
        for (_, id, url) in subframes.into_iter().take(MAX_LISTED_FRAMES) {
            let Ok(Some((parent, node))) = Dom(self.0).frame_owner(&id).await else { continue };
            let state = &mut *self.0.state.lock();
            let document = state.frames.get(&parent)?.document;
            let owner = Element { frame: parent, node, label: "iframe".into() };
            frames.push(FrameInfo { r#ref: state.assign_ref(document, owner), url: url.into() });
        }
        Ok(Performed::listing(Output::Frames { frames }, "first frames", MAX_LISTED_FRAMES, count))
    }

    pub(crate) fn journal(
        &self,
        pick: fn(&Journal) -> &Ring,
        since: Option<Since>,
    ) -> Result<Output> {
        let state = &mut *self.0.state.lock();
        let since = since.map_or(0, |Since(number)| number.unwrap_or(state.last_action));
        let now = state.sequence.current();
        Ok(Output::Journal(pick(&self.0.tab(state)?.journal).page(since, now)))
    }

    /// Without conditions, this waits for whatever the last action caused.
    pub(crate) async fn wait(&self, conditions: WaitConditions<'_>) -> Result<()> {
        if conditions == WaitConditions::default() {
            let since = self.0.state.lock().last_action;
            return Settle { page: self.0, attempt: None, since }.wait(None).await;
        }
        loop {
            let began = Instant::now();
            if self.url_matches(&conditions) && self.text_matches(&conditions).await? {
                return Ok(());
            }
            // A page that is slow to read is left alone at least half of the time.
            sleep(began.elapsed().max(POLL_INTERVAL)).await;
        }
    }

    fn url_matches(&self, conditions: &WaitConditions<'_>) -> bool {
        // Matching against the real URL would reveal a secret in it, one letter at a time.
        let masked_url = || self.0.url().map(|url| Secrets(self.0).mask().text(&url));
        conditions.url_contains.is_none_or(|part| masked_url().is_ok_and(|url| url.contains(part)))
    }

    async fn text_matches(&self, conditions: &WaitConditions<'_>) -> Result<bool> {
        let WaitConditions { has_text, lacks_text, .. } = *conditions;
        if has_text.or(lacks_text).is_none() {
            return Ok(true);
        }
        wait_for_document(self.0).await;
        // Only the whole page can show that a text is gone.
        let sought = has_text.filter(|_| lacks_text.is_none()).map(normalize);
        match Snapshots(self.0).searchable_text(sought.as_deref()).await {
            Ok(text) => {
                let contains = |wanted: &str| text.contains(&normalize(wanted));
                Ok(has_text.is_none_or(contains) && !lacks_text.is_some_and(contains))
            }
            Err(fault) if fault.code == Code::TooLarge => Err(fault),
            // Reading fails if the page navigates meanwhile or a frame is slow, and the caller then tries again.
            Err(_) => Ok(false),
        }
    }
}
