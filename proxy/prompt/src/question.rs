//! One question to the user, about a hold, a group of them, or the writes of one action.

use std::collections::HashSet;

use hb_control::{Hold, Kind};
use hb_policy::inert;

use super::card::{action_card, card, sites_card, summary};
use super::choice::{Choice, Form, choices};
use super::text::{clip, quoted};

/// The characters of site names in one question. More would not all be on the screen.
const MAX_SITE_CHARACTERS: usize = 900;

/// With the indent and a gap, a row of choices then fits 80 columns.
const CHOICES_WIDTH: usize = 76;

/// The writes of one action in one question. Any more make the next.
const MAX_WRITES_OF_ACTION: usize = 16;

/// Longer patterns may push the card off a small screen, so its destination is repeated after them.
const PATTERN_ROWS: usize = 6;

pub(crate) struct Question {
    pub(crate) first: Hold,
    /// The other pending holds of its group or its action.
    pub(crate) others: Vec<Hold>,
}

impl Question {
    /// The question about the first of `waiting`. The writes of the actions in `one_by_one` are asked about singly.
    pub(crate) fn about<'a>(
        mut waiting: impl Iterator<Item = &'a Hold>,
        one_by_one: &HashSet<String>,
    ) -> Option<Self> {
        let first = waiting.next()?.clone();
        if let Some(action) = &first.action {
            let limit = if one_by_one.contains(&action.id) { 0 } else { MAX_WRITES_OF_ACTION - 1 };
            let related = waiting.filter(|hold| belong_together(&first, hold));
            let others = related.take(limit).cloned().collect();
            return Some(Self { first, others });
        }
        let length = |hold: &Hold| hold.site.as_ref().map_or(0, |site| site.len() + ", ".len());
        let mut used = length(&first);
        let group = waiting.filter(|hold| belong_together(&first, hold));
        let fitting = group
            .filter(|hold| first.kind == Kind::Write || hold.once_only == first.once_only)
            .take_while(|hold| {
                used += length(hold);
                used <= MAX_SITE_CHARACTERS
            });
        let others = fitting.cloned().collect();
        Some(Self { first, others })
    }

    pub(crate) fn holds(&self) -> impl Iterator<Item = &Hold> {
        std::iter::once(&self.first).chain(&self.others)
    }

    /// The first, and the others that have its shape.
    pub(crate) fn alike(&self) -> impl Iterator<Item = &Hold> {
        let Self { first, others } = self;
        let alike = others.iter().filter(|hold| first.shape.is_some() && hold.shape == first.shape);
        std::iter::once(first).chain(alike)
    }

    /// Whether it is about several sites, and so is still valid when the first is settled.
    pub(crate) fn is_about_sites(&self) -> bool {
        self.first.kind == Kind::FirstVisit && !self.others.is_empty()
    }

    /// The holds that it shows in full.
    pub(crate) fn shown_in_full(&self) -> Vec<&Hold> {
        if self.form() == Form::Action { self.holds().collect() } else { vec![&self.first] }
    }

    pub(crate) fn card(&self, columns: usize) -> String {
        match self.others.len() {
            0 => card(&self.first, columns),
            _ if self.is_about_sites() => sites_card(&self.first, self.holds(), columns),
            _ if self.form() == Form::Action => action_card(&self.shown_in_full(), columns),
            more => format!(
                "{}  {more} more wait for this path, with queries and bodies that are not shown.\n{}",
                card(&self.first, columns),
                match self.alike().count() - 1 {
                    0 => String::new(),
                    alike =>
                        format!("  {alike} of them differ from this one only in their values.\n"),
                }
            ),
        }
    }

    /// The choices and the question itself, which names the site again, next to the cursor.
    pub(crate) fn prompt(&self, columns: usize) -> String {
        let Self { first, others } = self;
        let site =
            inert(first.site.as_deref().unwrap_or(first.url.split('/').nth(2).unwrap_or_default()));
        let asked = match first.kind {
            _ if self.is_about_sites() => {
                format!("Allow reading these {} sites?", others.len() + 1)
            }
            _ if self.form() == Form::Action => format!("Send these {} writes?", others.len() + 1),
            Kind::FirstVisit => format!("Allow reading {site}?"),
            Kind::Tcp => format!("Open this connection to {site}?"),
            Kind::WebSocket => format!("Send this message to {site}?"),
            _ => format!("Send this {} to {site}?", clip(&first.method, 20)),
        };
        let choices: Vec<_> = choices(first, self.form())
            .iter()
            .map(|(word, meaning, _)| format!("{word}: {meaning}"))
            .collect();
        let mut rows: Vec<Vec<&str>> = Vec::new();
        for choice in &choices {
            match rows.last_mut() {
                Some(row) if row.join("   ").len() + choice.len() < CHOICES_WIDTH => {
                    row.push(choice)
                }
                _ => rows.push(vec![choice]),
            }
        }
        self.above_choices(columns)
            + &rows.iter().map(|row| format!("  {}\n", row.join("   "))).collect::<String>()
            + &asked
            + " [y/n] "
    }

    /// Only a whole word counts, since a terminal's reply to an escape code may end in a `y`.
    pub(crate) fn read(&self, line: Option<&str>) -> Option<Choice> {
        let typed = match line {
            None | Some("no") => "n",
            Some("yes") => "y",
            Some(word) => word,
        };
        let mut choices = choices(&self.first, self.form()).into_iter();
        choices.find(|(word, ..)| *word == typed).map(|(.., choice)| choice)
    }

    fn form(&self) -> Form {
        if self.is_about_sites() {
            Form::Sites
        } else if self.first.action.is_some() && !self.others.is_empty() {
            Form::Action
        } else if self.alike().count() > 1 {
            Form::GroupWithAlike
        } else {
            Form::First
        }
    }

    /// What must be in sight when the user answers: the patterns of lasting answers, or each write of an action.
    fn above_choices(&self, columns: usize) -> String {
        if self.form() == Form::Action {
            return format!("In all:\n{}", self.holds().map(summary).collect::<String>());
        }
        let offers = [
            ("`refuse` refuses", &self.first.refusal_pattern),
            ("`reads` sends", &self.first.read_pattern),
        ];
        let offers = offers.into_iter().filter_map(|(effect, pattern)| {
            let pattern = quoted(pattern.as_ref()?, columns);
            Some(format!(
                "  {effect} these unasked from now on in this project, whoever causes them:\n{pattern}"
            ))
        });
        let text: String = offers.collect();
        match text.lines().nth(PATTERN_ROWS) {
            None => text,
            Some(_) => format!("{text}  The one that waits is:\n{}", summary(&self.first)),
        }
    }
}

/// Whether two holds have one action or one group.
pub(crate) fn belong_together(first: &Hold, other: &Hold) -> bool {
    match (&first.action, &other.action) {
        (Some(action), Some(other_action)) => {
            action.id == other_action.id && first.client == other.client
        }
        _ => first.group.is_some() && first.group == other.group,
    }
}
