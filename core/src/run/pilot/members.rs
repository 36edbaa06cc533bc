//! Carries out a member of the browser toolset, and words its result for the model.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hb_browser::{Code, Command, Fault, Result, clip, typed_url};
use hb_model::{Call, Deed, Member, Outcome};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::reply::Reply;
use crate::run::Run;
use crate::show;

/// A page that cannot answer in this time gets the command all the same, which then says why.
const TO_ASK: Duration = Duration::from_secs(2);

/// What the model has been shown.
pub(super) struct Sight {
    sends_pictures: bool,
    /// That of the last screenshot.
    scale: f64,
    /// The `seq` of the last read of each journal, by tab.
    read_to: HashMap<(u32, &'static str), u64>,
}

impl Sight {
    pub(super) fn new(sends_pictures: bool) -> Self {
        Self { sends_pictures, scale: Member::SCALE, read_to: HashMap::new() }
    }
}

/// A reply as the command line words it, but for the paths of this machine.
pub(super) fn told(mut reply: Reply) -> Outcome {
    if let Some(fields) = reply.json_mut().as_object_mut() {
        fields.retain(|key, _| !["path", "screenshot", "folder", "next_offset"].contains(&&**key));
    }
    match (reply.text("status"), show::text(&reply)) {
        ("error", text) => Outcome::Failed(text),
        (_, text) => Outcome::text(&text),
    }
}

impl Run {
    pub(super) async fn use_member(self: &Arc<Self>, call: &Call, sight: &mut Sight) -> Outcome {
        let Member { tab, deed, is_about_tabs } = match Member::of(call, sight.scale) {
            Ok(member) => member,
            Err(why) => return Outcome::Failed(format!("The call is wrong: {}.", clip(&why, 800))),
        };
        let (before, current) = match self.need_browser().await {
            Ok(browser) => browser.tab_numbers(),
            Err(fault) => return told(fault.into()),
        };
        if let Some(tab) = tab.filter(|it| *it != current) {
            let turned = self.through(Command::Tab { tab }).await;
            if turned.text("status") != "ok" {
                return told(turned);
            }
        }
        let mut reply =
            self.do_deed(deed, tab.unwrap_or(current), sight).await.unwrap_or_else(Reply::from);
        if !reply.get("next_offset").is_null() {
            reply = reply.with(
                json!({ "note": "The page goes on. Use find, or read a part of it by its ref." }),
            );
        }
        sight.scale = reply.get("scale").as_f64().filter(|it| *it > 0.0).unwrap_or(sight.scale);
        let outcome = match (reply.text("status"), reply.get("jpeg").as_str()) {
            ("ok", Some(jpeg)) => Outcome::picture(jpeg),
            ("ok", None) if is_about_tabs => Outcome::Done(Vec::new()),
            _ => told(reply),
        };
        match outcome {
            Outcome::Done(content) => Outcome::Done(
                content
                    .into_iter()
                    .chain([self.browser_state(&before, call.name == "new_tab").await])
                    .collect(),
            ),
            other => other,
        }
    }

    pub(super) async fn open_for_model(
        self: &Arc<Self>,
        url: String,
        account: Option<String>,
    ) -> Reply {
        match typed_url(&url, None) {
            Ok(url) => {
                self.through(Command::Open { url: url.into(), new_tab: false, account }).await
            }
            Err(fault) => fault.into(),
        }
    }

    async fn do_deed(self: &Arc<Self>, deed: Deed, tab: u32, sight: &mut Sight) -> Result<Reply> {
        Ok(match deed {
            Deed::Do(Command::Look { .. }) if !sight.sends_pictures => {
                return Err(Fault::new(
                    Code::ToolOff,
                    "The person's settings let you have no pictures.",
                    "Use read_page.",
                ));
            }
            Deed::Do(Command::Open { url, new_tab: false, .. }) => {
                self.open_for_model(url, None).await
            }
            Deed::Do(command) => self.through(command).await,
            Deed::Read { command, depth } => {
                let reply = self.through(command).await;
                let lines = reply.text("snapshot").lines();
                let (kept, cut): (Vec<_>, Vec<_>) =
                    lines.partition(|line| (line.len() - line.trim_start().len()) / 2 < depth);
                let note = format!("Lines below that depth: {}.", cut.len());
                if cut.is_empty() {
                    reply
                } else {
                    reply.clone().with(json!({ "snapshot": kept.join("\n"), "note": note }))
                }
            }
            Deed::Set { field: r#ref, text } => {
                match timeout(TO_ASK, self.need_browser().await?.is_list(r#ref)).await {
                    Ok(Ok(true)) => {
                        self.through(Command::Select { r#ref, options: vec![text] }).await
                    }
                    _ => self.through(Command::Fill { r#ref, text }).await,
                }
            }
            Deed::Console => {
                let (logged, thrown) = (
                    self.read_journal("console", tab, sight).await?,
                    self.read_journal("errors", tab, sight).await?,
                );
                let mut all: Vec<_> = [&logged, &thrown]
                    .iter()
                    .filter_map(|it| it.get("entries").as_array())
                    .flatten()
                    .cloned()
                    .collect();
                all.sort_by_key(|entry| entry.get("seq").and_then(Value::as_u64));
                let in_either =
                    |key: &str| [&logged, &thrown].iter().any(|journal| *journal.get(key) == true);
                let (has_more, has_dropped) = (in_either("more"), in_either("dropped"));
                logged.with(json!({ "entries": all, "more": has_more, "dropped": has_dropped }))
            }
            Deed::Network => self.read_journal("network", tab, sight).await?,
            Deed::Pause(time) => {
                sleep(time).await;
                Reply::ok(json!({ "message": "Waited." }))
            }
        })
    }

    async fn read_journal(
        self: &Arc<Self>,
        name: &'static str,
        tab: u32,
        sight: &mut Sight,
    ) -> Result<Reply> {
        let command = serde_json::from_value(
            json!({ "command": name, "since": sight.read_to.get(&(tab, name)) }),
        );
        let reply = self
            .through(command.map_err(|error| Fault::system("read the journal", error))?)
            .await
            .checked()?;
        sight.read_to.extend(reply.get("seq").as_u64().map(|seq| ((tab, name), seq)));
        Ok(reply)
    }

    /// After `new_tab`, the API wants to hear of that tab alone.
    async fn browser_state(&self, before: &[u32], is_of_new_tab: bool) -> Value {
        let listing = async {
            self.for_person(self.until(|live| (!live.is_taken_over()).then_some(()))).await;
            let browser = self.browser_now()?;
            let mut listed = timeout(TO_ASK, browser.list_tabs()).await.ok()?.ok()?;
            browser.mask_urls(&mut listed);
            listed.get("tabs")?.as_array().cloned()
        };
        // The API refuses a state that lacks an open tab.
        let untitled = || {
            let (open, current) = self.browser_now().map(|it| it.tab_numbers()).unwrap_or_default();
            open.into_iter()
                .map(|tab| json!({ "tab": tab, "title": "", "url": "", "current": tab == current }))
                .collect()
        };
        let listed: Vec<_> = listing.await.unwrap_or_else(untitled);
        let active = listed
            .iter()
            .position(|it| it.get("current").is_some_and(|it| it == true))
            .unwrap_or_default();
        let id = |tab: &Value| tab.get("tab").map(Value::to_string);
        let entry = |(at, tab): (usize, &Value)| json!({ "tab_id": id(tab), "title": tab.get("title"), "url": tab.get("url"), "active": at == active });
        let state = json!({ "type": "browser_state", "tabs": listed.iter().enumerate().map(entry).collect::<Vec<_>>() });
        let new = listed
            .iter()
            .enumerate()
            .filter(|(at, _)| !is_of_new_tab || *at == active)
            .filter_map(|(_, tab)| id(tab))
            .filter(|id| !before.iter().any(|it| it.to_string() == *id));
        let opened: Vec<_> = new.map(|id| json!({ "type": "tab_opened", "tab_id": id })).collect();
        if opened.is_empty() {
            state
        } else {
            hb_browser::merge(state, json!({ "state_changes": opened }))
        }
    }
}
