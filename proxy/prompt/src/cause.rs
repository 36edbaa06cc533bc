//! Says what led to a write, above its card. The page's words are behind a `|`, and the agent's stand apart.

use hb_control::{Action, Cause, FieldChange, Hold, Verb};

use super::text::{clip, quoted};

const MAX_NAME_CHARACTERS: usize = 80;
const MAX_VALUE_CHARACTERS: usize = 200;

/// Empty if nobody has said who caused `hold`.
pub(crate) fn heading(hold: &Hold, columns: usize) -> String {
    let mut text = String::from(match (hold.cause, &hold.action) {
        (Some(Cause::Page), _) => "  The page sent this by itself, as far as hb can tell.\n",
        (Some(Cause::Unknown), _) => "  hb cannot tell what made the page send this.\n",
        (Some(Cause::User), _) => "  You sent this while operating the page.\n",
        (Some(Cause::Agent), None) => "  An action of the agent sent this.\n",
        _ => "",
    });
    let Some(action) = &hold.action else { return text };
    text += "  hb saw this, with the page's words in quotes:\n";
    text += &quoted(&what_happened(action), columns);
    if !action.changes.is_empty() {
        let changes: Vec<_> = action.changes.iter().map(describe_change).collect();
        text += "  Changed, in the page's words:\n";
        text += &quoted(&changes.join("\n"), columns);
    }
    if let Some(why) = &action.why {
        text += "  Why, in the agent's own words, which hb has not checked:\n";
        text += &quoted(why, columns);
    }
    text
}

fn what_happened(action: &Action) -> String {
    let name =
        |text: &Option<String>| text.as_ref().map(|text| in_quotes(text, MAX_NAME_CHARACTERS));
    let (target, detail) = (name(&action.target), name(&action.detail));
    let after = |word: &str, name: &Option<String>| {
        name.as_ref().map(|name| format!("{word} {name}")).unwrap_or_default()
    };
    let deed = match action.verb {
        Verb::Click => format!("Clicked{}", after("", &target)),
        Verb::Drag => format!("Dragged{}{}", after("", &target), after(" to", &detail)),
        Verb::Press => format!("Pressed{}{}", after("", &detail), after(" in", &target)),
        Verb::Select => format!("Chose{}{}", after("", &detail), after(" in", &target)),
        Verb::Check => format!("Checked{}", after("", &target)),
        Verb::Uncheck => format!("Unchecked{}", after("", &target)),
        Verb::Upload => format!("Gave files{}", after(" to", &target)),
        Verb::Accept => format!("Accepted the dialog{}", after("", &detail)),
        Verb::Dismiss => format!("Dismissed the dialog{}", after("", &detail)),
        Verb::Open => return format!("Opened the page{}", after("", &name(&action.page))),
        Verb::Fetch => "Sent a request of its own".into(),
        Verb::Script => "Ran a script".into(),
        Verb::Other => format!("Acted{}", after(" at", &target)),
    };
    deed + &after(" on", &name(&action.page))
}

fn describe_change(FieldChange { label, old, new, .. }: &FieldChange) -> String {
    let [old, new] = [old, new].map(|value| in_quotes(value, MAX_VALUE_CHARACTERS));
    format!("{}: {old} → {new}", clip(label, MAX_NAME_CHARACTERS))
}

/// The text cannot close its own quotes.
fn in_quotes(text: &str, max_characters: usize) -> String {
    format!("\"{}\"", clip(text, max_characters).replace('\\', "\\\\").replace('"', "\\\""))
}
