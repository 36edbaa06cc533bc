//! The words that answer a question, and what each does.

use hb_control::{Hold, Kind, Scope};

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
    /// Also those that have joined the group or the action since. Only a denial applies to them.
    Group,
}

/// What a question shows, besides its first hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// No other hold in full, and none that is like the first.
    First,
    /// A count of writes, some of which have the shape of the first.
    GroupWithAlike,
    /// The sites of several first visits.
    Sites,
    /// Several writes of one action, each in full.
    Action,
}

/// Each word, what it means, and what it does.
pub(crate) fn choices(first: &Hold, form: Form) -> Vec<(&'static str, &'static str, Choice)> {
    use AppliesTo::{Alike, First, Group, Shown};
    use Scope::{Always, Run, Socket};
    const ONCE: &str = "Approved, once.";
    const DENIED: &str = "Denied. Nothing was sent.";
    const FOR_RUN: &str = "Approved for this run: this method, URL and fields, with any values.";
    let yes = |scope, applies_to, echo| Choice::Answer { allow: true, scope, applies_to, echo };
    let no = |scope, applies_to, echo| Choice::Answer { allow: false, scope, applies_to, echo };
    let mut choices = match first.kind {
        _ if form == Form::Action => {
            return vec![
                ("y", "send them once", yes(None, Shown, "Approved: each of them, once.")),
                ("n", "no to all", no(None, Group, DENIED)),
                ("each", "one at a time, with more answers", Choice::OneByOne),
                ("d", "show all of them", Choice::Details),
            ];
        }
        Kind::FirstVisit if first.once_only => {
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
        Kind::Tcp => vec![
            ("y", "open it", yes(None, First, ONCE)),
            (
                "run",
                "and any other there in this run",
                yes(Some(Run), First, "Approved for this run: connections to this host and port."),
            ),
            ("n", "no", no(None, First, DENIED)),
            (
                "never",
                "none in this run",
                no(Some(Run), First, "Denied for this run: connections to this host and port."),
            ),
        ],
        _ if first.group.is_none() => vec![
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
    choices.retain(|(.., choice)| !(first.once_only && is_remembered(choice)));
    choices.retain(|(word, ..)| *word != "all" || form == Form::GroupWithAlike);
    if first.refusal_pattern.is_some() {
        let echo = "Denied, and remembered. `hb-proxy answers` lists and revokes it.";
        choices.push(("refuse", "always refuse this", no(Some(Always), First, echo)));
    }
    if first.read_pattern.is_some() {
        let echo = "Approved, and remembered. `hb-proxy answers` lists and revokes it.";
        choices.push(("reads", "this only reads", yes(Some(Always), First, echo)));
    }
    if first.group.is_some() && (first.kind == Kind::Write || form == Form::Sites) {
        choices.push(("each", "one at a time", Choice::OneByOne));
    }
    if form != Form::Sites && first.kind != Kind::Tcp {
        let meaning = if first.kind == Kind::FirstVisit { "details" } else { "show all of it" };
        choices.push(("d", meaning, Choice::Details));
    }
    choices
}
