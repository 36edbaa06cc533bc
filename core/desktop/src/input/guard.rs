//! Checks input against the tiers of the windows that could receive it.

use hb_api::Result;
use hb_policy::AppUse;
use x11rb_protocol::protocol::xproto::{GrabServerRequest, UngrabServerRequest};

use super::target::InputTarget;
use crate::error::tier_refusal;
use crate::inspector::Inspector;
use crate::scene::Scene;
use crate::x11::{Connection, InputEvent};

#[derive(Clone, Copy)]
pub(crate) struct InputGuard<'a>(pub(crate) &'a Inspector);

impl InputGuard<'_> {
    /// Sends `events` if every window that they could reach allows `app_use`.
    ///
    /// The server is grabbed meanwhile, so no app can move a window or the focus between the check and the input.
    pub(super) async fn send(
        self,
        x11: &mut Connection,
        targets: &[InputTarget],
        app_use: AppUse,
        events: &[InputEvent],
    ) -> Result<()> {
        x11.send(GrabServerRequest);
        let checked = self.check(x11, targets, app_use).await;
        if checked.is_ok() {
            events.iter().for_each(|event| x11.inject(*event));
        }
        x11.send(UngrabServerRequest);
        let synced = x11.sync().await;
        checked.and(synced)
    }

    pub(super) async fn scene(self, x11: &mut Connection) -> Result<Scene> {
        self.0.scene(x11).await
    }

    async fn check(
        self,
        x11: &mut Connection,
        targets: &[InputTarget],
        app_use: AppUse,
    ) -> Result<()> {
        let scene = self.scene(x11).await?;
        // While the button is down, any move is a drag, which can paste and so counts as typing.
        let app_use = if x11.pointer().await?.is_left_button_down { AppUse::Type } else { app_use };
        for target in targets {
            let receivers = target.receivers(x11, &scene).await?;
            if let Some(window) =
                receivers.iter().find(|window| !window.ruling.tier.allows(app_use))
            {
                return Err(tier_refusal(
                    window.app.as_deref().unwrap_or_default(),
                    &window.ruling,
                ));
            }
        }
        Ok(())
    }
}
