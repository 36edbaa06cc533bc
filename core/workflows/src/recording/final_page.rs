//! What a routine expects on its last page, as lines of Playwright's ARIA snapshots.

use hb_policy::{Keep, MASK};
use hb_routine::{Inputs, Routine};
use hb_store::mask::mask_text;
use hb_store::records::Records;
use serde_json::Value;

const MAX_HEADINGS: usize = 5;

/// The snapshot of the page on which a run has ended.
pub(crate) fn last_page(records: &Records, run: &str) -> Option<String> {
    std::fs::read_to_string(records.folder(run).join("results/page.txt")).ok()
}

/// The lines to store in a routine. One with a masked part is left out, because it could never match.
pub(super) fn expected_lines(snapshot: &str) -> Vec<String> {
    let mut lines = landmarks(&mask_text(snapshot, Keep::Names));
    // In a regular expression, the closing bracket follows a backslash.
    lines.retain(|line| !line.contains(MASK.trim_end_matches(']')));
    lines
}

/// Whether `snapshot` has any line that the routine expects. Lines that show an input which was overridden do not count.
pub(crate) fn is_expected_page(routine: &Routine, given: &Inputs, snapshot: &str) -> bool {
    let overridden = routine.inputs().into_iter().filter(|(name, _)| given.contains_key(*name));
    let as_in_line = |value: &str| {
        number_pattern(value).map_or(value.into(), |pattern| pattern.trim_matches('/').into())
    };
    let old_values: Vec<String> =
        overridden.filter_map(|(_, default)| default.map(as_in_line)).collect();
    let is_still_expected = |line: &&String| !old_values.iter().any(|value| line.contains(value));
    let expected: Vec<_> = routine.ending.iter().filter(is_still_expected).collect();
    expected.is_empty() || landmarks(snapshot).iter().any(|line| expected.contains(&line))
}

/// The page's first headings, or else its first text.
fn landmarks(snapshot: &str) -> Vec<String> {
    let lines = lines_outside_frames(snapshot);
    let yaml = |text: String| format!("'{}'", text.replace('\'', "''"));
    let heading = |line: &&str| {
        let (name, _) = line.strip_prefix("- heading \"")?.rsplit_once("\" [level=")?;
        let name = name.replace("\\\"", "\"");
        let matcher = number_pattern(&name).unwrap_or_else(|| Value::from(name).to_string());
        Some(format!("- {}", yaml(format!("heading {matcher}"))))
    };
    let headings: Vec<_> = lines.iter().filter_map(heading).take(MAX_HEADINGS).collect();
    match lines.iter().find_map(|line| line.strip_prefix("- text: ")) {
        Some(text) if headings.is_empty() => {
            vec![format!("- text: {}", yaml(number_pattern(text).unwrap_or(text.into())))]
        }
        _ => headings,
    }
}

fn lines_outside_frames(snapshot: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut frame_indent = None;
    for line in snapshot.lines() {
        let content = line.trim_start();
        let indent = line.len() - content.len();
        if frame_indent.is_none_or(|frame_indent| indent <= frame_indent) {
            frame_indent = content.starts_with("- iframe").then_some(indent);
            lines.push(content);
        }
    }
    lines
}

/// A regular expression for `text` with any numbers in place of its own. `None` if it has no number.
fn number_pattern(text: &str) -> Option<String> {
    let mut pattern = String::new();
    for character in text.chars() {
        match character {
            '0'..='9' if pattern.ends_with(r"\d+") => {}
            '0'..='9' => pattern += r"\d+",
            _ if r"\^$.|?*+()[]{}/".contains(character) => pattern.extend(['\\', character]),
            _ => pattern.push(character),
        }
    }
    text.contains(|character: char| character.is_ascii_digit()).then(|| format!("/{pattern}/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_page_is_known_by_its_own_headings_with_any_numbers() {
        let page = |heading: &str| {
            format!("- iframe\n  - heading \"Ad\" [level=1]\n- heading \"{heading}\" [level=1]")
        };
        let routine = Routine { ending: expected_lines(&page("Order #106")), ..Routine::default() };
        assert_eq!(routine.ending, [r"- 'heading /Order #\d+/'"]);
        assert!(is_expected_page(&routine, &Inputs::new(), &page("Order #9")));
        assert!(!is_expected_page(&routine, &Inputs::new(), &page("Log in")));
    }
}
