//! Groups a run's holds into the cards of the approval queue.

use hb_api::Feature;
use hb_api::record::HoldKind;
use hb_api::step::{HoldView, ListedHold};

use super::protocol::{ApprovalCard, CardGrant};

/// The first visits that one card answers. The user must be able to read all of its sites.
const MAX_SITES: usize = 30;

/// The writes of one action that one card shows and answers.
const MAX_WRITES: usize = 20;

/// The beacons that one card denies.
const MAX_BEACONS: usize = 500;

/// One card for each hold or group of holds, in the order of each one's first hold.
pub(super) fn of_run(run_name: &str, holds: Vec<ListedHold>) -> Vec<ApprovalCard> {
    let mut cards = Vec::<ApprovalCard>::new();
    for listed in holds {
        let key = key_of(&listed.hold);
        match cards.iter_mut().find(|card| card.key == key) {
            Some(card) => add_to_group(card, listed),
            None => cards.push(new_card(key, run_name, listed)),
        }
    }
    for card in &mut cards {
        card.writes.sort_by_key(|write| write.beacon);
        if let Some(first) = card.writes.first() {
            card.hold = first.clone();
        }
    }
    cards
}

/// Holds with the same key share a card. Only a notice's key and an adapter's are shared between runs.
fn key_of(hold: &HoldView) -> String {
    if let Some(action) = action_of(hold) {
        return format!("{} action {action}", hold.run);
    }
    match (hold.kind, &hold.group) {
        (HoldKind::Notice, _) => format!("notice {:?}", feature_of(hold)),
        (HoldKind::Adapter, _) => format!("{} {}", hold.sha256, hold.preview.as_data()),
        (_, Some(group)) => format!("{} {group} {}", hold.run, hold.once_only),
        (_, None) => hold.id.clone(),
    }
}

/// The id of the action that caused a write or a message.
fn action_of(hold: &HoldView) -> Option<&str> {
    let is_write = matches!(hold.kind, HoldKind::Write | HoldKind::WebSocket);
    hold.action.as_ref().filter(|_| is_write).map(|action| action.id.as_str())
}

fn feature_of(notice: &HoldView) -> Feature {
    notice.feature.unwrap_or(Feature::Browse)
}

fn new_card(key: String, run_name: &str, listed: ListedHold) -> ApprovalCard {
    let ListedHold { hold, screenshot, japanese } = listed;
    let japanese = match hold.kind {
        HoldKind::Notice => Some(feature_of(&hold).notice_in_japanese().into()),
        _ => japanese.flatten(),
    };
    ApprovalCard {
        key,
        screenshot: screenshot.flatten(),
        japanese,
        name: run_name.into(),
        ids: vec![hold.id.clone()],
        writes: Vec::from_iter(action_of(&hold).map(|_| hold.clone())),
        left_out: 0,
        sites: Vec::from_iter(hold.site.clone()),
        grants: Vec::from_iter(grant_of(&hold)),
        hold,
    }
}

/// A hold beyond a card's limit is left out, and gets a card once this one is answered.
fn add_to_group(card: &mut ApprovalCard, ListedHold { hold, screenshot, .. }: ListedHold) {
    let shows_each = !card.writes.is_empty();
    match &hold.site {
        _ if shows_each && card.writes.len() == MAX_WRITES => card.left_out += 1,
        _ if shows_each => {
            card.ids.push(hold.id.clone());
            card.grants.extend(grant_of(&hold));
            card.screenshot = card.screenshot.take().or(screenshot.flatten());
            card.writes.push(hold);
        }
        Some(site) if card.ids.len() < MAX_SITES => {
            card.ids.push(hold.id.clone());
            card.sites.push(site.clone());
            card.grants.extend(grant_of(&hold));
        }
        // Any other card of writes shows only the first, so it must offer only that one's grant.
        None if card.ids.len() < MAX_BEACONS => card.ids.push(hold.id.clone()),
        _ => card.left_out += 1,
    }
}

fn grant_of(hold: &HoldView) -> Option<CardGrant> {
    Some(CardGrant { id: hold.id.clone(), offer: hold.adapter.grant.clone()? })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A hold in the group "g" that offers a grant.
    fn hold(id: usize, fields: Value) -> ListedHold {
        let mut hold = json!({
            "id": id.to_string(), "run": "r", "kind": "write", "method": "POST", "url": "", "preview": "",
            "preview_truncated": false, "size": 0, "sha256": "", "expires_at": "", "group": "g",
            "grant": { "kind": "host", "target": "shop.test", "command": "" },
        });
        hold.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        serde_json::from_value(hold).unwrap()
    }

    #[test]
    fn card_of_first_visits_answers_only_the_sites_that_it_lists() {
        let visit = |id| hold(id, json!({ "kind": "first-visit", "site": format!("{id}.test") }));
        let cards = of_run("default", (0..MAX_SITES + 5).map(visit).collect());
        let [card] = &cards[..] else { panic!("{} cards", cards.len()) };
        assert_eq!([card.ids.len(), card.sites.len(), card.grants.len()], [MAX_SITES; 3]);
    }

    #[test]
    fn card_of_writes_offers_only_the_grant_of_the_write_that_it_shows() {
        let cards = of_run("default", vec![hold(1, json!({})), hold(2, json!({}))]);
        let [card] = &cards[..] else { panic!("{} cards", cards.len()) };
        assert_eq!(card.ids, ["1", "2"]);
        assert_eq!(card.grants.iter().map(|grant| &grant.id).collect::<Vec<_>>(), ["1"]);
    }

    #[test]
    fn card_of_an_action_answers_only_the_writes_that_it_shows_and_has_beacons_last() {
        let write = |id, action| {
            hold(id, json!({ "action": { "id": action, "verb": "click" }, "beacon": id == 0 }))
        };
        let holds = (0..MAX_WRITES + 2).map(|id| write(id, "a")).chain([write(99, "b")]);
        let cards = of_run("default", holds.collect());
        let [card, other] = &cards[..] else { panic!("{} cards", cards.len()) };
        let mut shown: Vec<_> = card.writes.iter().map(|write| write.id.clone()).collect();
        assert_eq!((card.hold.id.as_str(), shown.len(), card.left_out), ("1", MAX_WRITES, 2));
        shown.rotate_right(1);
        assert_eq!(shown, card.ids);
        assert_eq!(other.ids, ["99"]);
    }

    #[test]
    fn holds_with_other_choices_or_no_group_get_cards_of_their_own() {
        let holds = [json!({}), json!({ "once_only": true }), json!({ "group": null }), json!({})];
        let holds = holds.into_iter().enumerate().map(|(id, fields)| hold(id, fields)).collect();
        let ids: Vec<_> = of_run("default", holds).into_iter().map(|card| card.ids).collect();
        assert_eq!(ids, [&["0", "3"][..], &["1"], &["2"]]);
    }
}
