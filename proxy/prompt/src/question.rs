//! One question to the user, about a hold or a group of them, and the words that answer it.

use hb_control::{Hold, Kind, Scope};
use hb_policy::inert;

use super::card::{card, clip, sites_card};

/// The characters of site names in one question. More would not all be on the screen.
const MAX_SITE_CHARACTERS: usize = 900;

/// With the indent and a gap, a row of choices then fits 80 columns.
const CHOICES_WIDTH: usize = 76;

pub(crate) struct Question {
    pub(crate) first: Hold,
    /// The other pending holds of its group.
    pub(crate) others: Vec<Hold>,
}

#[derive(Clone, Copy)]
pub(crate) enum Choice {
    Answer {
        allow: bool,
        scope: Option<Scope>,
        applies_to: AppliesTo,
        echo: &'static str,
    },
    Details,
    /// Ask about each hold of the group by itself.
    OneByOne,
}

/// The holds that an answer goes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AppliesTo {
    First,
    /// Those that the question named or counted.
    Shown,
    /// Those of them that have the shape of the first.
    Alike,
    /// Also those that have joined the group since. Only a denial applies to them.
    Group,
}

impl Question {
    /// The question about the first of `waiting`.
    pub(crate) fn about<'a>(mut waiting: impl Iterator<Item = &'a Hold>) -> Option<Self> {
        let first = waiting.next()?.clone();
        let length = |hold: &Hold| hold.site.as_ref().map_or(0, |site| site.len() + ", ".len());
        let mut used = length(&first);
        let group = waiting.filter(|hold| first.group.is_some() && hold.group == first.group);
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

    pub(crate) fn card(&self, columns: usize) -> String {
        match self.others.len() {
            0 => card(&self.first, columns),
            _ if self.is_about_sites() => sites_card(&self.first, self.holds(), columns),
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
    pub(crate) fn prompt(&self) -> String {
        let Self { first, others } = self;
        let site =
            inert(first.site.as_deref().unwrap_or(first.url.split('/').nth(2).unwrap_or_default()));
        let asked = match first.kind {
            _ if self.is_about_sites() => {
                format!("Allow reading these {} sites?", others.len() + 1)
            }
            Kind::FirstVisit => format!("Allow reading {site}?"),
            Kind::WebSocket => format!("Send this message to {site}?"),
            _ => format!("Send this {} to {site}?", clip(&first.method, 20)),
        };
        let choices: Vec<_> =
            self.choices().iter().map(|(word, meaning, _)| format!("{word}: {meaning}")).collect();
        let mut rows: Vec<Vec<&str>> = Vec::new();
        for choice in &choices {
            match rows.last_mut() {
                Some(row) if row.join("   ").len() + choice.len() < CHOICES_WIDTH => {
                    row.push(choice)
                }
                _ => rows.push(vec![choice]),
            }
        }
        rows.iter().map(|row| format!("  {}\n", row.join("   "))).collect::<String>()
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
        self.choices().into_iter().find(|(word, ..)| *word == typed).map(|(.., choice)| choice)
    }

    /// Each word, what it means, and what it does.
    fn choices(&self) -> Vec<(&'static str, &'static str, Choice)> {
        use AppliesTo::{Alike, First, Group, Shown};
        use Scope::{Always, Run, Socket};
        const ONCE: &str = "Approved, once.";
        const DENIED: &str = "Denied. Nothing was sent.";
        const FOR_RUN: &str =
            "Approved for this run: this method, URL and fields, with any values.";
        let yes = |scope, applies_to, echo| Choice::Answer { allow: true, scope, applies_to, echo };
        let no = |scope, applies_to, echo| Choice::Answer { allow: false, scope, applies_to, echo };
        let mut choices = match self.first.kind {
            Kind::FirstVisit if self.first.once_only => {
                vec![
                    ("y", "yes, this once", yes(None, Shown, ONCE)),
                    ("n", "no", no(None, Shown, DENIED)),
                ]
            }
            Kind::FirstVisit => vec![
                ("y", "yes, always", yes(None, Shown, "Allowed. Writes will still wait for you.")),
                ("run", "for this run", yes(Some(Run), Shown, "Allowed for this run.")),
                ("n", "no", no(None, Shown, DENIED)),
                ("never", "no, always", no(Some(Always), Shown, "Denied, and remembered.")),
            ],
            Kind::WebSocket => vec![
                ("y", "send it", yes(None, First, ONCE)),
                (
                    "socket",
                    "and all later ones on this socket",
                    yes(Some(Socket), First, "Approved: all messages on this socket."),
                ),
                ("n", "no, and close it", no(None, First, "Denied. The socket is closed.")),
                (
                    "never",
                    "send none, and keep it open",
                    no(Some(Socket), First, "Denied: all messages on this socket."),
                ),
            ],
            _ if self.first.group.is_none() => vec![
                ("y", "send it once", yes(None, First, ONCE)),
                ("run", "and any like it in this run", yes(Some(Run), First, FOR_RUN)),
                ("n", "no", no(None, First, DENIED)),
            ],
            _ => vec![
                ("y", "send this one", yes(None, First, ONCE)),
                ("all", "and those like it", yes(None, Alike, "Approved: each of them, once.")),
                ("run", "any like it in this run", yes(Some(Run), First, FOR_RUN)),
                ("n", "no to all", no(None, Group, DENIED)),
                (
                    "never",
                    "and to later ones in this run",
                    no(Some(Run), First, "Denied: this method and path, for this run."),
                ),
            ],
        };
        let is_remembered =
            |choice: &Choice| matches!(choice, Choice::Answer { allow: true, scope: Some(_), .. });
        choices.retain(|(.., choice)| !(self.first.once_only && is_remembered(choice)));
        choices.retain(|(word, ..)| *word != "all" || self.alike().count() > 1);
        if self.first.group.is_some() && (self.first.kind == Kind::Write || self.is_about_sites()) {
            choices.push(("each", "one at a time", Choice::OneByOne));
        }
        if !self.is_about_sites() {
            let meaning =
                if self.first.kind == Kind::FirstVisit { "details" } else { "show all of it" };
            choices.push(("d", meaning, Choice::Details));
        }
        choices
    }
}
