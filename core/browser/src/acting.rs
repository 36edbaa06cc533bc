//! Notes what a command does to a page, so that the writes which follow can be traced to it and described.

use std::time::Duration;

use futures_util::future::join_all;
use hb_api::browser::{Answer, Command, Motion};
use hb_api::clip;
use hb_control::{Action, FieldChange, Verb};
use tokio::time::timeout;

use crate::attempt::Attempt;
use crate::cdp::methods::{AddBinding, GetTargetInfo};
use crate::dom::{ChangedField, Dom, Node};
use crate::page::Page;
use crate::state::{ActionRecord, Outline, Reach};

/// The function through which `chains.js` reports.
const CHAIN_BINDING: &str = "hbChain";

/// After this, the action goes ahead without a description of its page.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(1);

/// How long the page may take to receive an input of the user. Nothing waits for that.
const INPUT_LAG: Duration = Duration::from_secs(2);

const MAX_CHANGES: usize = 50;
const MAX_VALUE_CHARS: usize = 200;
const MAX_LABEL_CHARS: usize = 100;

/// How much is kept of a long value before the part that has changed.
const CONTEXT_CHARS: usize = 30;

/// A command that is doing something to its page. Dropping this says that it has finished.
pub(crate) struct Acting<'a>(&'a Attempt);

impl<'a> Acting<'a> {
    /// Must be called before `command` does anything. Its writes count from [`Attempt::mark_acted`] on.
    pub(crate) async fn begin(attempt: &'a Attempt, command: &Command) -> Self {
        let acting = Self::quietly(attempt);
        if let Command::Fill { text, .. }
        | Command::Type { text, .. }
        | Command::Write { text, .. }
        | Command::Dialog { text: Some(text), .. } = command
        {
            attempt.page.state.lock().causes.note_typed(text);
        }
        let Some((reach, verb, detail)) = kind_of(command) else { return acting };
        let mut record = match command {
            Command::Dialog { .. } => of_dialog(&attempt.page),
            _ if reach == Reach::Navigation => ActionRecord::default(),
            _ => describe(&attempt.page, command).await,
        };
        record.action.verb = verb;
        record.action.detail = detail.or(record.action.detail);
        attempt.prepare_action(record, reach);
        acting
    }

    /// The same for an adapter's function.
    pub(crate) async fn begin_script(attempt: &'a Attempt) -> Self {
        Self::begin(attempt, &Command::Eval { script: String::new() }).await
    }

    /// Nothing that the page begins from now on follows from an earlier action.
    fn quietly(attempt: &'a Attempt) -> Self {
        listen_to_chains(&attempt.page);
        attempt.note_input(ActionRecord::default(), Reach::Nothing);
        Self(attempt)
    }
}

impl Drop for Acting<'_> {
    fn drop(&mut self) {
        let causes = &mut self.0.page.state.lock().causes;
        let now = causes.now();
        causes.inputs.end(self.0.step, now);
    }
}

/// Notes that the user is about to do something, and nothing of what it is but its kind.
pub(crate) fn note_user_action(page: &Page, verb: Verb) {
    listen_to_chains(page);
    let state = &mut *page.state.lock();
    let action = Action { verb, ..Action::default() };
    let record = ActionRecord { action, tab: state.tabs.current, ..ActionRecord::default() };
    state.begin_input(record, Reach::Everything);
    let handled_by = state.causes.now() + INPUT_LAG.as_secs_f64();
    state.causes.inputs.end(None, handled_by);
}

/// Has each document report its chains. That lasts only until the document is replaced.
fn listen_to_chains(page: &Page) {
    for session in page.state.lock().tabs.sessions() {
        page.cdp.session(session).send(AddBinding { name: CHAIN_BINDING });
    }
}

/// A line break in a typed text is the Enter key, which may submit that text.
pub(crate) async fn note_typed_enter(attempt: &Attempt) {
    let enter = Command::Press { key: "Enter".into(), r#ref: None };
    let mut record = describe(&attempt.page, &enter).await;
    record.action.verb = Verb::Press;
    record.action.detail = Some("Enter".into());
    attempt.note_input(record, Reach::Everything);
}

/// Keeps the value of a field that is about to change. The caller has checked that the field is not secret.
pub(crate) async fn remember_field(page: &Page, field: &Node) {
    let had_changes = match page.state.lock().frames.get(&field.frame) {
        Ok(frame) => std::mem::replace(&mut frame.has_changed_fields, true),
        Err(_) => return,
    };
    // The field then only goes unmentioned.
    let _ = field.remember_value(had_changes).await;
}

/// The name in a label such as `button "Save"`, or else the whole label.
pub(crate) fn name_in(label: &str) -> Option<String> {
    let quoted = label.split_once(" \"").map(|(_, name)| name.strip_suffix('"').unwrap_or(name));
    Some(quoted.map_or(label.into(), |name| name.replace("\\\"", "\"")))
        .filter(|name| !name.is_empty())
}

/// `None` for a command that causes no writes, such as typing or scrolling.
fn kind_of(command: &Command) -> Option<(Reach, Verb, Option<String>)> {
    use Command::*;
    let detail = |text: &str| Some(clip(text, MAX_LABEL_CHARS));
    let (verb, detail) = match command {
        Open { .. } | Back {} | Forward {} | Refresh {} => {
            return Some((Reach::Navigation, Verb::Open, None));
        }
        Fetch { .. } => return Some((Reach::OwnFetch, Verb::Fetch, None)),
        Click { .. } | Mouse { motion: Motion::Click { .. }, .. } => (Verb::Click, None),
        Drag { .. } | Mouse { motion: Motion::Down | Motion::Up | Motion::Drag { .. }, .. } => {
            (Verb::Drag, None)
        }
        Press { key, .. } => (Verb::Press, detail(key)),
        Keys { keys, .. } => (Verb::Press, detail(&keys.join(" "))),
        Select { options, .. } => (Verb::Select, detail(&options.join(", "))),
        Check { .. } => (Verb::Check, None),
        Uncheck { .. } => (Verb::Uncheck, None),
        Upload { .. } => (Verb::Upload, None),
        Dialog { answer: Answer::Accept, .. } => (Verb::Accept, None),
        Dialog { answer: Answer::Dismiss, .. } => (Verb::Dismiss, None),
        Eval { .. } => (Verb::Script, None),
        _ => return None,
    };
    Some((Reach::Everything, verb, detail))
}

/// A page that shows a dialog answers no calls, so this repeats what is known of the action before.
fn of_dialog(page: &Page) -> ActionRecord {
    let state = &mut *page.state.lock();
    let Some(tab) = page.dialog_tab(state) else { return ActionRecord::default() };
    let message = tab.dialog.as_ref().map(|dialog| clip(dialog.message.as_data(), MAX_VALUE_CHARS));
    let (number, main_frame) = (tab.number, tab.main_frame.clone());
    let document = state.frames.get(&main_frame).map_or(u64::MAX, |frame| frame.document);
    let before = state.causes.inputs.latest(|_| true);
    let before = before.filter(|action| action.tab == number && action.sequence >= document);
    let mut record = before.as_deref().cloned().unwrap_or_default();
    record.action.detail = message;
    record
}

async fn describe(page: &Page, command: &Command) -> ActionRecord {
    let element = command.target().and_then(|target| page.element(target).ok());
    let target = element.as_ref().and_then(|element| name_in(&element.label));
    let describing = async { tokio::join!(title(page), changes(page), outline(page, command)) };
    let (page, changes, outline) = timeout(DESCRIBE_TIMEOUT, describing).await.unwrap_or_default();
    let action = Action { target, page, changes, ..Action::default() };
    ActionRecord { action, outline, ..ActionRecord::default() }
}

async fn title(page: &Page) -> Option<String> {
    let target_id = &page.main_frame().ok()?;
    let described = page.cdp.browser().call(GetTargetInfo { target_id }).await.ok()?;
    Some(clip(&described.target_info.title, MAX_LABEL_CHARS)).filter(|title| !title.is_empty())
}

async fn changes(page: &Page) -> Vec<FieldChange> {
    let frames = {
        let state = page.state.lock();
        state.frames.ids(|frame| frame.has_changed_fields && frame.tab == page.number(&state))
    };
    let read = |frame| async move { Dom(page).document(frame).await?.changed_fields().await };
    let fields = join_all(frames.iter().map(read)).await.into_iter().flatten().flatten();
    let change = |ChangedField { label, name, old, new }| {
        let [old, new] = shortened([&old, &new]);
        let name = Some(clip(&name, MAX_LABEL_CHARS)).filter(|name| !name.is_empty());
        FieldChange { label: clip(&label, MAX_LABEL_CHARS), name, old, new }
    };
    fields.take(MAX_CHANGES).map(change).collect()
}

/// For a key or a choice in the main frame. The mouse notes its own target, once it has scrolled to it.
async fn outline(page: &Page, command: &Command) -> Option<Outline> {
    if !matches!(command, Command::Press { .. } | Command::Keys { .. } | Command::Select { .. }) {
        return None;
    }
    let node = Dom(page).by_ref_or_document(command.target()).await.ok()?;
    let area = node.shown_area().await.ok()??;
    (node.frame == page.main_frame().ok()?).then_some(Outline { area, ..Outline::default() })
}

/// Two values of a field, without most of a long start that they share.
fn shortened(values @ [old, new]: [&str; 2]) -> [String; 2] {
    let shared = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
    let is_long = values.iter().any(|value| value.chars().count() > MAX_VALUE_CHARS);
    let skipped = if is_long { shared.saturating_sub(CONTEXT_CHARS) } else { 0 };
    let mark = if skipped > 0 { "…" } else { "" };
    let rest = |value: &str| value.chars().skip(skipped).collect::<String>();
    values.map(|value| format!("{mark}{}", clip(&rest(value), MAX_VALUE_CHARS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_at_the_end_of_a_long_value_stays_in_sight() {
        let start = "é".repeat(1000);
        let [old, new] = shortened([&format!("{start} at 9."), &format!("{start} at 10.")]);
        assert_eq!(old, format!("…{} at 9.", "é".repeat(26)));
        assert_eq!(new, format!("…{} at 10.", "é".repeat(26)));
        assert_eq!(
            shortened(["We open at 9.", "We open at 10."]),
            ["We open at 9.", "We open at 10."]
        );
    }

    #[test]
    fn a_target_is_known_by_its_name() {
        assert_eq!(name_in(r#"button "Say \"hi\"""#).unwrap(), r#"Say "hi""#);
        assert_eq!(name_in("checkbox").unwrap(), "checkbox");
        assert_eq!(name_in(""), None);
    }
}
