//! Replaces the text of a field that has the focus, and reads it back.

use hb_api::{Code, Fault, Remarks, Result, clip};

use super::keyboard::Keyboard;
use crate::attempt::Attempt;
use crate::dom::Node;
use crate::guards::Secrets;

const SELECT_ALL: &str = "Control+a";

pub(super) struct Fill<'a> {
    pub(super) attempt: &'a Attempt,
    pub(super) field: &'a Node,
    pub(super) text: &'a str,
}

impl Fill<'_> {
    /// For an ordinary field, whose text is selected.
    pub(super) async fn in_field(&self) -> Result<Remarks> {
        let keyboard = Keyboard(self.attempt);
        let before = self.read().await;
        keyboard.replace_selection(self.text).await?;
        let mut now = self.read().await;
        // Some pages move the caret when a field gets the focus. An empty field may have used the text, so it gets no more.
        let has_old_text = |(now, before): (&String, &String)| {
            now != self.text && !before.is_empty() && now.contains(before)
        };
        if now.as_ref().zip(before.as_ref()).is_some_and(has_old_text) && self.has_focus().await? {
            keyboard.press_chord(SELECT_ALL).await?;
            keyboard.replace_selection(self.text).await?;
            now = self.read().await;
        }
        let mut remarks = Remarks::default();
        match now.filter(|now| lines(now) != lines(self.text)) {
            Some(now) if is_reformatted(&now, self.text) => {
                remarks.add_note("The field has changed the text's spacing, punctuation or case. `get value` shows it.");
            }
            Some(now) => return Err(differs(&now)),
            None => {}
        }
        Ok(remarks)
    }

    /// Typing would make an editor indent lines and close brackets, and a paste does not.
    pub(super) async fn in_editor(&self) -> Result<Remarks> {
        let keyboard = Keyboard(self.attempt);
        self.field.collapse_selection().await?;
        self.select_all().await?;
        if !self.field.holds_selection().await? {
            let message =
                "Selecting this field's text selects more than the field, so nothing was changed.";
            return Err(Fault::new(
                Code::WrongTarget,
                message,
                "Use `type`, or fill the whole editor.",
            ));
        }
        if self.text.is_empty() || !self.field.paste(self.text).await? {
            Secrets(&self.attempt.page).refuse_focused_field().await?;
            keyboard.replace_selection(self.text).await?;
        }
        // Some editors take a paste in over several tasks.
        let reading = self.attempt.when_ready(|_| async {
            self.select_all().await?;
            let now = self.field.selected_text().await?;
            keyboard.press_chord("ArrowRight").await?;
            let mut remarks = Remarks::default();
            match now {
                Some(now) if lines(&now) != lines(self.text) => return Err(differs(&now)),
                Some(_) => {}
                None => remarks.add_note(
                    "The editor has replaced the field. Take a snapshot to check its text.",
                ),
            }
            Ok(remarks)
        });
        reading.await
    }

    async fn select_all(&self) -> Result<()> {
        self.field.wait_for_paint().await?;
        Keyboard(self.attempt).press_chord(SELECT_ALL).await?;
        self.field.wait_for_paint().await
    }

    /// `None` if the field has gone, as when the text made the page move on.
    async fn read(&self) -> Option<String> {
        Secrets(&self.attempt.page).refuse_field(self.field).await.ok()?;
        self.field.field_text().await.ok()?
    }

    async fn has_focus(&self) -> Result<bool> {
        let Some(focused) = Secrets(&self.attempt.page).refuse_focused_field().await? else {
            return Ok(false);
        };
        let (focused, own) = tokio::try_join!(focused.describe(), self.field.describe())?;
        Ok(focused.backend_node_id == own.backend_node_id)
    }
}

/// Rich text has its own spacing between paragraphs, and its own characters for spaces.
fn lines(text: &str) -> Vec<String> {
    let text = text.replace('\u{a0}', " ").replace(['\u{200b}', '\u{feff}', '\u{1}'], "");
    text.lines().map(str::trim_end).filter(|line| !line.is_empty()).map(String::from).collect()
}

/// As by a mask for a phone number. A sign or a decimal point that is lost changes a number, so that does not count.
fn is_reformatted(now: &str, wanted: &str) -> bool {
    let letters = |text: &str| {
        text.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "")
    };
    match (amount(now), amount(wanted)) {
        (Some(now), Some(wanted)) => now == wanted,
        (None, Some((is_negative, _, decimals))) if is_negative || !decimals.is_empty() => false,
        _ => letters(now) == letters(wanted) && !letters(now).is_empty(),
    }
}

/// Whether a number is negative, its whole part, and its decimals without trailing zeros. Either a point or a
/// comma may come before those. A comma before three digits separates thousands.
fn amount(text: &str) -> Option<(bool, String, String)> {
    let text = text.replace([' ', '\u{a0}', '\u{202f}', '$', '€', '£', '¥', '%'], "");
    let digits = text.strip_prefix('-').unwrap_or(&text);
    let is_part = |character: char| character.is_ascii_digit() || ".,".contains(character);
    (digits.chars().all(is_part) && digits.contains(char::is_numeric)).then_some(())?;
    let is_decimal = |&(mark, (whole, decimals)): &(char, (&str, &str))| {
        !whole.contains(mark)
            && !decimals.contains(['.', ','])
            && (mark == '.' || decimals.len() != 3 || whole == "0" || whole.contains('.'))
    };
    let splits = ['.', ','].into_iter().filter_map(|mark| Some((mark, digits.rsplit_once(mark)?)));
    let (whole, decimals) = splits.rev().find(is_decimal).map_or((digits, ""), |(_, parts)| parts);
    Some((
        text.starts_with('-'),
        whole.replace(['.', ','], ""),
        decimals.trim_end_matches('0').into(),
    ))
}

fn differs(now: &str) -> Fault {
    if now.is_empty() {
        let message = "The field is empty again. The page has refused that text, or has used it.";
        return Fault::new(
            Code::NotReady,
            message,
            "Take a snapshot to see which, before you try again.",
        );
    }
    let message = format!("The field did not take that text. It now has {:?}.", clip(now, 200));
    Fault::new(
        Code::NotReady,
        message,
        "Take a snapshot. If the field reacts to each key, use `type`.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_may_change_the_form_of_a_text_but_not_its_value() {
        for (now, wanted, is_same) in [
            ("(555) 010-0199", "5550100199", true),
            ("SW1A 1AA", "sw1a1aa", true),
            ("$1,250.00", "1250", true),
            ("12.50", "1250", false),
            ("1.250,50 €", "1250.5", true),
            ("31.12.2026", "31122026", true),
            ("1250", "12,50", false),
            ("1250", "$12.50", false),
            ("125050", "1,250.50", false),
            ("2134", "02134", false),
            ("15", "1.5", false),
            ("5", "-5", false),
            ("555", "5550100199", false),
            ("", "!", false),
        ] {
            assert_eq!(is_reformatted(now, wanted), is_same, "{now} {wanted}");
        }
    }
}
