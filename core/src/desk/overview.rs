//! What an open page is kept told of: the cards of "Your turn", and the head of each run.

use hb_browser::merge;
use serde_json::{Value, json};

use crate::daemon::{Daemon, report};
use crate::notice::Feature;
use crate::run::Run;

/// Each run gets so many cards, so that one with a flood hides no other.
const MAX_CARDS: usize = 20;

/// The holds that one card answers. The person must be able to read all of its sites.
const MAX_SITES: usize = 30;
const MAX_BEACONS: usize = 500;

impl Daemon {
    /// With the latest `ended` runs that have ended.
    pub(super) fn overview(&self, ended: u32) -> Value {
        let (open, mut turn, mut unlisted) = (self.open_runs(), Vec::<Value>::new(), 0);
        for run in &open {
            let cards = cards(run);
            unlisted += cards.len().saturating_sub(MAX_CARDS);
            for card in cards.into_iter().take(MAX_CARDS) {
                if !turn.iter().any(|it| it.get("key") == card.get("key")) {
                    turn.push(card);
                }
            }
        }
        let runs = report(self.records.latest(ended)).unwrap_or_default().into_iter().map(|head| {
            match open.iter().find(|run| head.get("run").is_some_and(|id| *id == run.id)) {
                Some(run) => merge(
                    head,
                    json!({ "revision": run.revision(), "patience": run.hold_time().as_millis() }),
                ),
                None => head,
            }
        });
        let paused = report(self.records.schedules())
            .unwrap_or_default()
            .into_iter()
            .filter(|it| it.paused.is_some());
        json!({ "paused": paused.map(|it| it.routine).collect::<Vec<_>>(), "turn": turn, "unlisted": unlisted, "runs": runs.collect::<Vec<_>>() })
    }
}

/// One for each hold, or for each group of them.
fn cards(run: &Run) -> Vec<Value> {
    let text = |hold: &Value, key: &str| hold.get(key).and_then(Value::as_str).map(String::from);
    let handover = run.handover().filter(|it| it.get("taken").is_some_and(|taken| taken == false));
    let mut groups = Vec::<(String, Vec<Value>)>::new();
    for hold in handover.into_iter().chain(run.questions()) {
        let key = match (text(&hold, "kind").as_deref(), text(&hold, "group")) {
            (Some("notice"), _) => format!("notice {}", Feature::of(&hold).notice_id().0),
            (Some("adapter"), _) => format!(
                "{} {}",
                text(&hold, "sha256").unwrap_or_default(),
                text(&hold, "preview").unwrap_or_default()
            ),
            (_, Some(group)) => format!("{} {group} {}", run.id, hold.get("once_only").is_some()),
            _ => text(&hold, "id").unwrap_or_default(),
        };
        let most = if hold.get("site").is_some() { MAX_SITES } else { MAX_BEACONS };
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, holds)) => holds.extend((holds.len() < most).then_some(hold)),
            None => groups.push((key, vec![hold])),
        }
    }
    let card = |(key, holds): (String, Vec<Value>)| {
        let all = |field| holds.iter().filter_map(|hold| text(hold, field)).collect::<Vec<_>>();
        let notice = holds
            .first()
            .filter(|_| key.starts_with("notice "))
            .map(|it| Feature::of(it).notice_in_japanese().to_owned());
        let japanese = notice.or(all("japanese").pop());
        // A card of writes shows only the first.
        let shown = holds.iter().take(if all("site").is_empty() { 1 } else { MAX_SITES });
        let grants: Vec<_> = shown
            .filter_map(|it| Some(merge(it.get("grant")?.clone(), json!({ "id": it.get("id") }))))
            .collect();
        let more = json!({ "key": key, "grants": grants, "name": run.name, "ids": all("id"), "sites": all("site"), "japanese": japanese });
        merge(holds.into_iter().next().unwrap_or_default(), more)
    };
    groups.into_iter().map(card).collect()
}
