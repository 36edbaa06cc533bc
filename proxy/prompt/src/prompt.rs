//! Asks the user about holds, one question at a time.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use hb_control::{Client, Error, Event, Hold, Kind, Outcome, Scope};
use tokio::time::{Instant, timeout_at};

use super::card::details;
use super::choice::{AppliesTo, Choice};
use super::question::{Question, belong_together};
use super::terminal::{LockedTerminal, QUESTION_DELAY, Terminal};

/// The pause after a question has disappeared, so that an answer meant for it does not go to the next.
const REPLACED_QUESTION_DELAY: Duration = Duration::from_millis(1500);

/// A group is asked about once no hold has joined it for one interval, or after the maximum number of them.
const GROUP_INTERVAL: Duration = Duration::from_millis(300);
const MAX_GROUP_INTERVALS: usize = 6;

/// How long to go on asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// The proxy has gone.
    Closed,
    /// Nothing waits, and the outcome of each approved write has been shown.
    Done,
}

/// Asks about holds as they come.
pub async fn attend(client: Client, terminal: &Terminal, until: Until) -> Result<(), Error> {
    let mut queue = PromptQueue {
        client,
        waiting: VecDeque::new(),
        one_by_one: HashSet::new(),
        sending: Vec::new(),
        is_connected: true,
    };
    while queue.is_connected {
        if !queue.waiting.is_empty() {
            // Events are read meanwhile, since the proxy drops a client that falls behind.
            let mut locking = std::pin::pin!(terminal.lock());
            let screen = loop {
                tokio::select! {
                    screen = &mut locking => break screen?,
                    event = queue.next_event() => drop(event?),
                }
                if !queue.is_connected {
                    return Ok(());
                }
            };
            while queue.is_connected && !queue.waiting.is_empty() {
                queue.ask_first(&screen, until).await?;
            }
        }
        if let Some(at) = queue.sending.iter().position(|(_, outcome)| outcome.is_some()) {
            let (hold, outcome) = queue.sending.remove(at);
            terminal
                .write(&format!("{} {:.200}: {}\n", hold.method, hold.url, describe(outcome)))
                .await?;
        } else if until == Until::Done && queue.sending.is_empty() && queue.nothing_waits().await? {
            break;
        } else if queue.is_connected {
            queue.next_event().await?;
        }
    }
    Ok(())
}

/// The holds that the prompt knows of, kept current from the proxy's events.
struct PromptQueue {
    client: Client,
    waiting: VecDeque<Hold>,
    /// The actions whose writes the user wants to be asked about singly.
    one_by_one: HashSet<String>,
    /// Writes that were approved here, and whose outcome is to be shown.
    sending: Vec<(Hold, Option<Outcome>)>,
    is_connected: bool,
}

impl PromptQueue {
    async fn ask_first(&mut self, screen: &LockedTerminal<'_>, until: Until) -> Result<(), Error> {
        self.listen_for(QUESTION_DELAY).await?;
        let Some(question) = self.gather().await? else { return Ok(()) };
        screen
            .show(&(question.card(screen.columns()) + &question.prompt(screen.columns())))
            .await?;
        let echo = loop {
            let line = tokio::select! {
                line = screen.read_line() => line?,
                settled = self.next_event() => match settled? {
                    Some(outcome) if !self.is_still_pending(&question) => break Err(describe(Some(outcome))),
                    _ if self.is_connected => continue,
                    _ => break Err("the proxy has stopped, and nothing was sent."),
                },
            };
            let output = match question.read(line.as_deref()) {
                None => Ok(String::new()),
                Some(Choice::Details) => self.details(&question, screen.columns()).await,
                Some(Choice::OneByOne) => {
                    let group =
                        self.waiting.iter_mut().filter(|hold| hold.group == question.first.group);
                    group.for_each(|hold| hold.group = None);
                    self.one_by_one.extend(question.first.action.map(|action| action.id));
                    return Ok(());
                }
                Some(Choice::Answer { allow, scope, applies_to, echo }) => {
                    match self.answer(&question, (allow, scope), applies_to, until).await {
                        Ok(()) => break Ok(echo),
                        Err(error) => Err(error),
                    }
                }
            };
            match output {
                Ok(text) => screen.write(&(text + &question.prompt(screen.columns()))).await?,
                Err(Error::Refused(_)) => {
                    break Err("it was settled before your answer, which did not count.");
                }
                Err(error) => return Err(error),
            }
        };
        // If only a later write of an action has gone, the first is asked about again.
        if echo.is_ok() || question.shown_in_full().len() == 1 {
            self.waiting.retain(|other| other.id != question.first.id);
        }
        match echo {
            Ok(echo) => Ok(screen.write(&format!("{echo}\n")).await?),
            Err(why) => {
                screen.write(&format!("\nThis question is gone: {why}\n")).await?;
                self.listen_for(REPLACED_QUESTION_DELAY).await
            }
        }
    }

    /// The next question, once its group has stopped growing.
    async fn gather(&mut self) -> Result<Option<Question>, Error> {
        let mut known = None;
        for _ in 0..MAX_GROUP_INTERVALS {
            let may_grow =
                |asked: &Question| asked.first.group.is_some() || asked.first.action.is_some();
            let grouped = Question::about(self.waiting.iter(), &self.one_by_one).filter(may_grow);
            let size = grouped.map(|asked| asked.others.len());
            if size.is_none() || size == std::mem::replace(&mut known, size) {
                break;
            }
            self.listen_for(GROUP_INTERVAL).await?;
        }
        Ok(Question::about(self.waiting.iter(), &self.one_by_one))
    }

    async fn details(&mut self, question: &Question, columns: usize) -> Result<String, Error> {
        let mut text = String::new();
        for hold in question.shown_in_full() {
            text += &details(&self.client.detail(&hold.id).await?, columns);
        }
        Ok(text)
    }

    fn is_still_pending(&self, question: &Question) -> bool {
        let waits = |asked: &Hold| self.waiting.iter().any(|hold| hold.id == asked.id);
        question.shown_in_full().into_iter().all(waits)
            || question.is_about_sites() && question.holds().any(waits)
    }

    /// Answers each hold in `applies_to`. It fails with `Refused` only if none of them accepted the answer.
    async fn answer(
        &mut self,
        question: &Question,
        (allow, scope): (bool, Option<Scope>),
        applies_to: AppliesTo,
        until: Until,
    ) -> Result<(), Error> {
        let holds: Vec<_> = match applies_to {
            AppliesTo::First => vec![question.first.clone()],
            AppliesTo::Shown => question.holds().cloned().collect(),
            AppliesTo::Alike => question.alike().cloned().collect(),
            AppliesTo::Group => self
                .waiting
                .iter()
                .filter(|hold| belong_together(&question.first, hold))
                .cloned()
                .collect(),
        };
        let mut result = Err(Error::Refused(String::new()));
        for hold in holds {
            self.waiting.retain(|other| other.id != hold.id);
            match self.client.answer(&hold.id, allow, scope).await {
                Ok(()) => result = Ok(()),
                Err(Error::Refused(_)) => continue,
                Err(error) => return result.or(Err(error)),
            }
            if allow && hold.kind != Kind::FirstVisit && until == Until::Done {
                self.sending.push((hold, None));
            }
        }
        result
    }

    async fn nothing_waits(&mut self) -> Result<bool, Error> {
        match self.client.holds().await {
            // An answer may be the last thing that a run waited for.
            Err(Error::Io(_)) => Ok(true),
            holds => Ok(holds?.is_empty()),
        }
    }

    async fn listen_for(&mut self, time: Duration) -> Result<(), Error> {
        let end = Instant::now() + time;
        while self.is_connected
            && let Ok(event) = timeout_at(end, self.next_event()).await
        {
            event?;
        }
        Ok(())
    }

    /// Handles one event, and returns its outcome if it settled a hold. It is safe to cancel.
    async fn next_event(&mut self) -> Result<Option<Outcome>, Error> {
        match self.client.next_event().await? {
            Some(Event::Hold(hold)) if hold.kind != Kind::Other => self.waiting.push_back(*hold),
            Some(Event::Settled { id, outcome }) => {
                self.waiting.retain(|hold| hold.id != id);
                if let Some(approved) = self.sending.iter_mut().find(|(hold, _)| hold.id == id) {
                    approved.1 = Some(outcome);
                }
                return Ok(Some(outcome));
            }
            Some(_) => {}
            None => {
                self.is_connected = false;
                self.waiting.clear();
            }
        }
        Ok(None)
    }
}

fn describe(outcome: Option<Outcome>) -> &'static str {
    match outcome {
        Some(Outcome::Allowed) => "it was allowed.",
        Some(Outcome::Sent) => "it was sent.",
        Some(Outcome::NotSent) => "it was approved, but could not be sent.",
        Some(Outcome::Denied) => "it was denied.",
        Some(Outcome::Expired) => "it expired, and nothing was sent.",
        Some(Outcome::Withdrawn) => "the client left or hb stopped, and nothing was sent.",
        _ => "its outcome is unknown. Check on the site before it is sent again.",
    }
}
