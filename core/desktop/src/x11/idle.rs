//! Waits until the apps have processed their input, judging by whether they still draw and answer pings.

use std::time::Duration;

use hb_api::Result;
use tokio::time::{Instant, sleep};
use x11rb_protocol::protocol::damage;
use x11rb_protocol::protocol::xproto::{
    ChangeWindowAttributesAux, ChangeWindowAttributesRequest, ClientMessageEvent, EventMask,
    SendEventRequest,
};

use super::connection::{Connection, EventsSeen};
use super::property;

/// The screen has settled after this long with no drawing.
const SETTLE_QUIET: Duration = Duration::from_millis(200);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(2);

const PING_INTERVAL: Duration = Duration::from_millis(50);

/// How much an app that does not answer pings can extend one wait. An app that hangs delays an action by this only once.
const BUSY_APP_TIMEOUT: Duration = Duration::from_secs(3);

impl Connection {
    /// Waits until the apps have stopped drawing, or the timeout has passed.
    pub(crate) async fn settle(&mut self) -> Result<()> {
        self.await_quiet(SETTLE_QUIET, SETTLE_TIMEOUT).await
    }

    /// Waits until nothing has been drawn for `quiet`, or until `timeout`.
    ///
    /// An app with a backlog of input draws nothing either, so time counts only while the active app answers pings.
    pub(crate) async fn await_quiet(&mut self, quiet: Duration, timeout: Duration) -> Result<()> {
        // Answers to pings are sent to the root window.
        self.listen_at_root(EventMask::SUBSTRUCTURE_NOTIFY);
        let watch = self.watch_damage().await?;
        let began = Instant::now();
        let mut still = Duration::ZERO;
        let mut busy = Duration::ZERO;
        while still < quiet && began.elapsed() < timeout + busy {
            self.events = EventsSeen::default();
            let was_pinged = busy < BUSY_APP_TIMEOUT && self.ping().await?;
            sleep(PING_INTERVAL).await;
            self.clear_damage(watch).await?;
            if self.events.client_message {
                self.ping_wait = Duration::ZERO;
            }
            let is_busy =
                was_pinged && !self.events.client_message && self.ping_wait < BUSY_APP_TIMEOUT;
            if is_busy {
                busy += PING_INTERVAL;
                self.ping_wait += PING_INTERVAL;
            }
            if self.events.change {
                still = Duration::ZERO;
            } else if !is_busy {
                still += PING_INTERVAL;
            }
        }
        self.send(damage::DestroyRequest { damage: watch });
        self.listen_at_root(EventMask::NO_EVENT);
        Ok(())
    }

    /// Whether anything is drawn from now on, within `time`.
    pub(crate) async fn await_drawing(&mut self, time: Duration) -> Result<bool> {
        self.watch_damage().await?;
        Ok(self.has_data_within(time).await)
    }

    /// Asks the server to send an event when anything is next drawn.
    async fn watch_damage(&mut self) -> Result<u32> {
        let damage = self.new_id();
        self.call(damage::QueryVersionRequest { client_major_version: 1, client_minor_version: 1 })
            .await?;
        self.send(damage::CreateRequest {
            damage,
            drawable: self.root,
            level: damage::ReportLevel::NON_EMPTY,
        });
        self.clear_damage(damage).await.map(|()| damage)
    }

    async fn clear_damage(&mut self, watch: u32) -> Result<()> {
        self.send(damage::SubtractRequest { damage: watch, repair: 0, parts: 0 });
        self.sync().await
    }

    /// Pings the active window. Returns false if there is none, or it does not support pings.
    async fn ping(&mut self) -> Result<bool> {
        let ids = self.ids;
        let active = self.call(property::request(self.root, ids.active)).await?;
        let Some(window) = property::number(&active) else { return Ok(false) };
        let protocols =
            self.batch([property::request(window, ids.protocols)]).await?.pop().flatten();
        if !protocols
            .is_some_and(|list| list.value32().into_iter().flatten().any(|atom| atom == ids.ping))
        {
            return Ok(false);
        }
        let ping = ClientMessageEvent::new(32, window, ids.protocols, [ids.ping, 0, window, 0, 0]);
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
