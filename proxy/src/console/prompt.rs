//! Asks the person about each hold, one at a time.

use std::collections::VecDeque;
use std::time::Duration;

use hb_control::{Client, Error, Event, Hold, Kind, Outcome, Scope};
use tokio::time::{Instant, timeout_at};

use super::card::{card, details, question};
use super::terminal::{Floor, Terminal};

/// The pause before a question. Replies that earlier output drew from the terminal arrive in it.
const SETTLE: Duration = Duration::from_millis(150);

/// The pause after a question has gone unanswered, so that a yes meant for it misses the next.
const SETTLE_AFTER_SWAP: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Until {
    /// The proxy has gone.
    Closed,
    /// Nothing waits, and the outcome of each approved write has been shown.
    Done,
}

/// Asks about holds as they come.
pub(crate) async fn attend(client: Client, terminal: &Terminal, until: Until) -> Result<(), Error> {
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

enum Reply {
    Answer { allow: bool, scope: Option<Scope>, echo: &'static str },
    Details,
    Unclear,
}

impl Desk {
    async fn ask_first(&mut self, floor: &Floor<'_>, until: Until) -> Result<(), Error> {
        self.listen_for(SETTLE).await?;
        let Some(hold) = self.waiting.front().cloned() else { return Ok(()) };
        floor.show(&(card(&hold, floor.columns()) + &question(&hold))).await?;
        let echo = loop {
            let line = tokio::select! {
                line = floor.read_line() => line?,
                settled = self.next_event() => match settled? {
                    Some((id, outcome)) if id == hold.id => break Err(describe(Some(outcome))),
                    _ if self.open => continue,
                    _ => break Err("the proxy has stopped, and nothing was sent."),
                },
            };
            let said = match read_reply(line.as_deref(), &hold) {
                Reply::Unclear => Ok(String::new()),
                Reply::Details => {
                    self.client.detail(&hold.id).await.map(|all| details(&all, floor.columns()))
                }
                Reply::Answer { allow, scope, echo } => {
                    match self.client.answer(&hold.id, allow, scope).await {
                        Ok(()) if allow && hold.kind == Kind::Write && until == Until::Done => {
                            self.sending.push((hold.clone(), None));
                            break Ok(echo);
                        }
                        Ok(()) => break Ok(echo),
                        Err(error) => Err(error),
                    }
                }
            };
            match said {
                Ok(text) => floor.write(&(text + &question(&hold))).await?,
                Err(Error::Refused(_)) => {
                    break Err("it was settled before your answer, which did not count.");
                }
                Err(error) => return Err(error),
            }
        };
        self.waiting.retain(|other| other.id != hold.id);
        match echo {
            Ok(echo) => Ok(floor.write(&format!("{echo}\n")).await?),
            Err(why) => {
                floor.write(&format!("\nThis question is gone: {why}\n")).await?;
                self.listen_for(SETTLE_AFTER_SWAP).await
            }
        }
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

    /// Takes in one event, and gives it back if it settled a hold. It is safe to cancel.
    async fn next_event(&mut self) -> Result<Option<(String, Outcome)>, Error> {
        match self.client.next_event().await? {
            Some(Event::Hold(hold)) if hold.kind != Kind::Other => self.waiting.push_back(*hold),
            Some(Event::Settled { id, outcome }) => {
                self.waiting.retain(|hold| hold.id != id);
                if let Some(approved) = self.sending.iter_mut().find(|(hold, _)| hold.id == id) {
                    approved.1 = Some(outcome);
                }
                return Ok(Some((id, outcome)));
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

/// Only a whole word counts, since a terminal's reply to an escape code may end in a `y`.
fn read_reply(line: Option<&str>, hold: &Hold) -> Reply {
    let answer = |allow, scope, echo| Reply::Answer { allow, scope, echo };
    match (line, hold.kind) {
        (None | Some("n" | "no"), _) => answer(false, None, "Denied. Nothing was sent."),
        (Some("d"), _) => Reply::Details,
        (Some("y" | "yes"), _) if hold.once_only => answer(true, None, "Approved, once."),
        _ if hold.once_only => Reply::Unclear,
        (Some("y" | "yes"), Kind::FirstVisit) => {
            answer(true, None, "Allowed. Writes will still wait for you.")
        }
        (Some("run"), Kind::FirstVisit) => answer(true, Some(Scope::Run), "Allowed for this run."),
        (Some("never"), Kind::FirstVisit) => {
            answer(false, Some(Scope::Always), "Denied, and remembered.")
        }
        (Some("y" | "yes"), _) => answer(true, None, "Approved, once."),
        (Some("run"), _) => answer(
            true,
            Some(Scope::Run),
            "Approved: this method and URL, with any body, for this run.",
        ),
        _ => Reply::Unclear,
    }
}

fn describe(outcome: Option<Outcome>) -> &'static str {
    match outcome {
        Some(Outcome::Allowed) => "it was allowed.",
        Some(Outcome::Sent) => "it was sent.",
        Some(Outcome::NotSent) => "it was approved, but could not be sent.",
        Some(Outcome::Denied) => "it was denied.",
        Some(Outcome::Expired) => "its time ran out, and nothing was sent.",
        Some(Outcome::Withdrawn) => "the client left, and nothing was sent.",
        _ => "its outcome is unknown. Check on the site before it is sent again.",
    }
}
