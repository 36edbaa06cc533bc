//! Waiting for the apps to catch up with what they were sent.

use std::time::Duration;

use hb_browser::Result;
use tokio::time::{Instant, sleep};
use x11rb_protocol::protocol::damage;
use x11rb_protocol::protocol::xproto::{
    ChangeWindowAttributesAux, ChangeWindowAttributesRequest, ClientMessageEvent, EventMask,
    SendEventRequest,
};

use crate::scene::{number, property};
use crate::x::{Heard, X};

/// The screen has settled after this long with no drawing.
const QUIET: Duration = Duration::from_millis(200);
const TO_SETTLE: Duration = Duration::from_secs(2);

const BETWEEN_PINGS: Duration = Duration::from_millis(50);

/// What an app that does not answer can add to one wait. One that hangs adds it once to an action.
const FOR_A_BUSY_APP: Duration = Duration::from_secs(3);

impl X {
    /// Waits until the apps have stopped drawing, or have drawn for long.
    pub(crate) async fn settle(&mut self) -> Result<()> {
        self.await_quiet(QUIET, TO_SETTLE).await
    }

    /// An app that is behind draws nothing either, so time counts only while the active one answers pings.
    pub(crate) async fn await_quiet(&mut self, quiet: Duration, most: Duration) -> Result<()> {
        // The answers go to the root window.
        self.listen_at_root(EventMask::SUBSTRUCTURE_NOTIFY);
        let (watch, began) = (self.watch().await?, Instant::now());
        let (mut still, mut busy) = (Duration::ZERO, Duration::ZERO);
        while still < quiet && began.elapsed() < most + busy {
            self.heard = Heard::default();
            let is_asked = busy < FOR_A_BUSY_APP && self.ping().await?;
            sleep(BETWEEN_PINGS).await;
            self.forget_drawing(watch).await?;
            if self.heard.message {
                self.unanswered = Duration::ZERO;
            }
            let is_behind = is_asked && !self.heard.message && self.unanswered < FOR_A_BUSY_APP;
            if is_behind {
                busy += BETWEEN_PINGS;
                self.unanswered += BETWEEN_PINGS;
            }
            if self.heard.change {
                still = Duration::ZERO;
            } else if !is_behind {
                still += BETWEEN_PINGS;
            }
        }
        self.send(damage::DestroyRequest { damage: watch });
        self.listen_at_root(EventMask::NO_EVENT);
        Ok(())
    }

    /// Whether anything is drawn from now on, within `time`.
    pub(crate) async fn await_drawing(&mut self, time: Duration) -> Result<bool> {
        self.watch().await?;
        Ok(self.speaks_within(time).await)
    }

    /// Has the server tell of the next drawing.
    async fn watch(&mut self) -> Result<u32> {
        let damage = self.new_id();
        self.one(damage::QueryVersionRequest { client_major_version: 1, client_minor_version: 1 })
            .await?;
        self.send(damage::CreateRequest {
            damage,
            drawable: self.root,
            level: damage::ReportLevel::NON_EMPTY,
        });
        self.forget_drawing(damage).await.map(|()| damage)
    }

    async fn forget_drawing(&mut self, watch: u32) -> Result<()> {
        self.send(damage::SubtractRequest { damage: watch, repair: 0, parts: 0 });
        self.sync().await
    }

    /// Says whether the active window takes pings.
    async fn ping(&mut self) -> Result<bool> {
        let names = self.names;
        let active = self.one(property(self.root, names.active)).await?;
        let Some(window) = number(&Some(active)) else { return Ok(false) };
        let known = self.all([property(window, names.protocols)]).await?.pop().flatten();
        if !known.is_some_and(|it| it.value32().into_iter().flatten().any(|it| it == names.ping)) {
            return Ok(false);
        }
        let ping =
            ClientMessageEvent::new(32, window, names.protocols, [names.ping, 0, window, 0, 0]);
        let event = std::borrow::Cow::Owned(ping.into());
        self.send(SendEventRequest { destination: window, event, ..Default::default() });
        self.sync().await.map(|()| true)
    }

    fn listen_at_root(&mut self, events: EventMask) {
        let value_list =
            std::borrow::Cow::Owned(ChangeWindowAttributesAux::new().event_mask(events));
        self.send(ChangeWindowAttributesRequest { window: self.root, value_list });
    }
}
