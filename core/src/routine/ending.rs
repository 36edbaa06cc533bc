//! What a routine's last page shows, in the form of Playwright's aria snapshots.

use hb_policy::{Keep, MASK};
use hb_records::mask_text;
use hb_routine::{Inputs, Routine};
use serde_json::Value;

const MAX_LINES: usize = 5;

/// The lines that a routine is to end on. One with a masked part would never be met again.
pub(super) fn to_expect(page: &str) -> Vec<String> {
    let mut lines = of_page(&mask_text(page, Keep::Names));
    // In a pattern, the bracket has a backslash.
    lines.retain(|line| !line.contains(MASK.trim_end_matches(']')));
    lines
}

/// The page's headings, or else its first text. Its frames do not count.
fn of_page(page: &str) -> Vec<String> {
    let (mut own, mut frame) = (Vec::new(), None);
    for line in page.lines() {
        let depth = line.len() - line.trim_start().len();
        if frame.is_none_or(|outer| depth <= outer) {
            frame = line.trim_start().starts_with("- iframe").then_some(depth);
            own.push(line.trim_start());
        }
    }
    let heading = |line: &&str| {
        line.strip_prefix("- heading \"")?
            .rsplit_once("\" [level=")
            .map(|it| it.0.replace("\\\"", "\""))
    };
    let as_yaml = |text: String| format!("'{}'", text.replace('\'', "''"));
    let as_line = |name: String| {
        format!(
            "- {}",
            as_yaml(format!("heading {}", pattern(&name).unwrap_or(Value::from(name).to_string())))
        )
    };
    let headings: Vec<_> = own.iter().filter_map(heading).take(MAX_LINES).map(as_line).collect();
    let text = own.iter().find_map(|line| line.strip_prefix("- text: "));
    if headings.is_empty() {
        Vec::from_iter(
            text.map(|it| format!("- text: {}", as_yaml(pattern(it).unwrap_or(it.into())))),
        )
    } else {
        headings
    }
}

/// Whether `page` has any of the lines that the routine once ended on. Those that show a changed input do not count.
pub(crate) fn is_reached(routine: &Routine, given: &Inputs, page: &str) -> bool {
    let changed: Vec<_> = routine
        .inputs()
        .into_iter()
        .filter(|it| given.contains_key(it.0))
        .filter_map(|it| it.1)
        .collect();
    let shows = |line: &str, typed: &str| {
        line.contains(pattern(typed).as_deref().map_or(typed, |it| it.trim_matches('/')))
    };
    let wanted: Vec<_> =
        routine.ending.iter().filter(|line| !changed.iter().any(|it| shows(line, it))).collect();
    wanted.is_empty() || of_page(page).iter().any(|line| wanted.contains(&line))
}

/// A regular expression in which any number will do, if it has one.
fn pattern(text: &str) -> Option<String> {
    let mut pattern = String::new();
    for it in text.chars() {
        match it {
            '0'..='9' if pattern.ends_with(r"\d+") => {}
            '0'..='9' => pattern += r"\d+",
            _ if r"\^$.|?*+()[]{}/".contains(it) => pattern.extend(['\\', it]),
            _ => pattern.push(it),
        }
    }
    text.contains(|it: char| it.is_ascii_digit()).then(|| format!("/{pattern}/"))
}
