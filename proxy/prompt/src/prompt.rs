//! Asks the person about holds, one question at a time.

use std::collections::VecDeque;
use std::time::Duration;

use hb_control::{Client, Error, Event, Hold, Kind, Outcome, Scope};
use tokio::time::{Instant, timeout_at};

use super::card::details;
use super::question::{Question, Reach, Reply};
use super::terminal::{Floor, Terminal};

/// The pause before a question. Replies that earlier output drew from the terminal arrive in it.
pub(crate) const SETTLE: Duration = Duration::from_millis(150);

/// The pause after a question has gone unanswered, so that a yes meant for it misses the next.
const SETTLE_AFTER_SWAP: Duration = Duration::from_millis(1500);

/// A group is asked about once none has joined it for one pause, or after this many pauses.
const GATHER: (Duration, usize) = (Duration::from_millis(300), 6);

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
    let mut desk = Desk { client, waiting: VecDeque::new(), sending: Vec::new(), open: true };
    while desk.open {
        if !desk.waiting.is_empty() {
            // Events are read meanwhile, since the proxy drops a client that falls behind.
            let mut taking = std::pin::pin!(terminal.take());
            let floor = loop {
                tokio::select! {
                    floor = &mut taking => break floor?,
                    event = desk.next_event() => drop(event?),
                }
                if !desk.open {
                    return Ok(());
                }
            };
            while desk.open && !desk.waiting.is_empty() {
                desk.ask_first(&floor, until).await?;
            }
        }
        if let Some(at) = desk.sending.iter().position(|(_, outcome)| outcome.is_some()) {
            let (hold, outcome) = desk.sending.remove(at);
            terminal
                .write(&format!("{} {:.200}: {}\n", hold.method, hold.url, describe(outcome)))
                .await?;
        } else if until == Until::Done && desk.sending.is_empty() && desk.nothing_waits().await? {
            break;
        } else if desk.open {
            desk.next_event().await?;
        }
    }
    Ok(())
}

struct Desk {
    client: Client,
    waiting: VecDeque<Hold>,
    /// Writes that were approved here, and whose outcome is to be shown.
    sending: Vec<(Hold, Option<Outcome>)>,
    open: bool,
}

impl Desk {
    async fn ask_first(&mut self, floor: &Floor<'_>, until: Until) -> Result<(), Error> {
        self.listen_for(SETTLE).await?;
        let Some(question) = self.gather().await? else { return Ok(()) };
        floor.show(&(question.card(floor.columns()) + &question.prompt())).await?;
        let echo = loop {
            let line = tokio::select! {
                line = floor.read_line() => line?,
                settled = self.next_event() => match settled? {
                    Some(outcome) if !self.still_stands(&question) => break Err(describe(Some(outcome))),
                    _ if self.open => continue,
                    _ => break Err("the proxy has stopped, and nothing was sent."),
                },
            };
            let said = match question.read(line.as_deref()) {
                None => Ok(String::new()),
                Some(Reply::Details) => self
                    .client
                    .detail(&question.first.id)
                    .await
                    .map(|all| details(&all, floor.columns())),
                Some(Reply::Singly) => {
                    let group =
                        self.waiting.iter_mut().filter(|hold| hold.group == question.first.group);
                    group.for_each(|hold| hold.group = None);
                    return Ok(());
                }
                Some(Reply::Answer { allow, scope, reach, echo }) => {
                    match self.answer(&question, (allow, scope), reach, until).await {
                        Ok(()) => break Ok(echo),
                        Err(error) => Err(error),
                    }
                }
            };
            match said {
                Ok(text) => floor.write(&(text + &question.prompt())).await?,
                Err(Error::Refused(_)) => {
                    break Err("it was settled before your answer, which did not count.");
                }
                Err(error) => return Err(error),
            }
        };
        self.waiting.retain(|other| other.id != question.first.id);
        match echo {
            Ok(echo) => Ok(floor.write(&format!("{echo}\n")).await?),
            Err(why) => {
                floor.write(&format!("\nThis question is gone: {why}\n")).await?;
                self.listen_for(SETTLE_AFTER_SWAP).await
            }
        }
    }

    /// The next question, once its group has stopped growing.
    async fn gather(&mut self) -> Result<Option<Question>, Error> {
        let ((pause, pauses), mut known) = (GATHER, None);
        for _ in 0..pauses {
            let grouped =
                Question::about(self.waiting.iter()).filter(|asked| asked.first.group.is_some());
            let size = grouped.map(|asked| asked.others.len());
            if size.is_none() || size == std::mem::replace(&mut known, size) {
                break;
            }
            self.listen_for(pause).await?;
        }
        Ok(Question::about(self.waiting.iter()))
    }

    fn still_stands(&self, question: &Question) -> bool {
        let waits = |asked: &Hold| self.waiting.iter().any(|hold| hold.id == asked.id);
        waits(&question.first) || question.is_about_sites() && question.holds().any(waits)
    }

    /// Answers each hold in `reach`. It is refused only if none of them took the answer.
    async fn answer(
        &mut self,
        question: &Question,
        (allow, scope): (bool, Option<Scope>),
        reach: Reach,
        until: Until,
    ) -> Result<(), Error> {
        let holds: Vec<_> = match reach {
            Reach::First => vec![question.first.clone()],
            Reach::Shown => question.holds().cloned().collect(),
            Reach::Alike => question.alike().cloned().collect(),
            Reach::Group => self
                .waiting
                .iter()
                .filter(|hold| hold.group == question.first.group)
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
        while self.open
            && let Ok(event) = timeout_at(end, self.next_event()).await
        {
            event?;
        }
        Ok(())
    }

    /// Takes in one event, and gives its outcome if it settled a hold. It is safe to cancel.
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
                self.open = false;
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
        Some(Outcome::Expired) => "its time ran out, and nothing was sent.",
        Some(Outcome::Withdrawn) => "the client left or hb stopped, and nothing was sent.",
        _ => "its outcome is unknown. Check on the site before it is sent again.",
    }
}
