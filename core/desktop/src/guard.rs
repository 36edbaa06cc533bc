//! The one way from a model to the keyboard and the mouse. The server serves no app between the check and the input.

use hb_browser::{Fault, Result, clip};
use hb_policy::{AppRuling, AppTier, AppUse};
use x11rb_protocol::protocol::xproto::{
    CreateWindowRequest, DestroyWindowRequest, GrabKeyboardRequest, GrabMode, GrabPointerRequest,
    GrabServerRequest, GrabStatus, TranslateCoordinatesRequest, UngrabServerRequest, WindowClass,
};

use crate::Desktop;
use crate::action::Point;
use crate::scene::{Scene, Window};
use crate::x::{Event, X};

/// The `reason` of a refusal.
const REASON: &str = "app-tier";

#[derive(Clone, Copy)]
pub(crate) enum Aim {
    Focus,
    /// With no point, where it is.
    Pointer(Option<Point>),
    /// A shortcut that the window manager takes, unless an app has grabbed the keyboard.
    Manager,
}

impl Desktop {
    /// Sends `events` if each window that they could reach may be used so.
    pub(crate) async fn guarded(
        &self,
        x: &mut X,
        aims: &[Aim],
        wanted: AppUse,
        events: &[Event],
    ) -> Result<()> {
        x.send(GrabServerRequest);
        let judged = self.judge(x, aims, wanted).await;
        if judged.is_ok() {
            events.iter().for_each(|event| x.fake(*event));
        }
        x.send(UngrabServerRequest);
        let done = x.sync().await;
        judged.and(done)
    }

    async fn judge(&self, x: &mut X, aims: &[Aim], wanted: AppUse) -> Result<()> {
        let scene = self.scene(x).await?;
        // With the button down, any move is a drag.
        let wanted = if x.pointer().await?.is_down { AppUse::Type } else { wanted };
        for aim in aims {
            let receivers = scene.receivers(x, *aim).await?;
            if let Some(window) = receivers.iter().find(|it| !it.ruling.tier.allows(wanted)) {
                return Err(refusal(window.name.as_deref().unwrap_or_default(), &window.ruling));
            }
        }
        Ok(())
    }
}

impl Scene {
    /// The windows that may get such input, the likeliest first.
    pub(crate) async fn receivers(&self, x: &mut X, aim: Aim) -> Result<Vec<&Window>> {
        let mut found = match (aim, self.focused()) {
            (Aim::Manager, _) => Vec::new(),
            (Aim::Focus, Some(window)) => vec![window],
            (Aim::Pointer(Some(at)), _) => self.under(x, at).await?,
            // With no window in focus, keys follow the pointer.
            _ => {
                let at = x.pointer().await?.at;
                self.under(x, at).await?
            }
        };
        // The server does not tell whose a grab is. A menu or a prompt has one, and shows a popup or has the focus.
        if is_grabbed(x, aim).await? {
            found.extend(self.windows.iter().filter(|it| it.is_popup).chain(self.focused()));
        }
        Ok(found)
    }

    async fn under(&self, x: &mut X, at: Point) -> Result<Vec<&Window>> {
        // Only the server knows the windows' shapes.
        let [src_x, src_y] = at;
        let hit = x
            .one(TranslateCoordinatesRequest {
                src_window: x.root,
                dst_window: x.root,
                src_x,
                src_y,
            })
            .await?
            .child;
        let mut found: Vec<_> = self.windows.iter().filter(|it| it.id == hit).collect();
        // What is being dragged has a picture under the pointer, and falls through that.
        if x.pointer().await?.is_down {
            found.extend(self.windows.iter().rfind(|it| !it.is_popup && it.covers(at)));
        }
        Ok(found)
    }
}

pub(crate) fn refusal(name: &str, AppRuling { tier, why }: &AppRuling) -> Fault {
    let next = match tier {
        AppTier::ClickOnly => {
            "Use plain left clicks and scrolling there. If that will not do, ask the person to take over."
        }
        _ => {
            "Do not look for a way round it. Work in another window, or ask the person to take over."
        }
    };
    let message = format!("{} is {}: {why}.", clip(name, 100), tier.code().replace('-', " "));
    Fault::refused(REASON, message, next)
}

/// A grab on a window that is not shown always fails, and says whether another client has one.
async fn is_grabbed(x: &mut X, aim: Aim) -> Result<bool> {
    let (grab_window, mode) = (x.new_id(), GrabMode::ASYNC);
    x.send(CreateWindowRequest {
        wid: grab_window,
        parent: x.root,
        width: 1,
        height: 1,
        class: WindowClass::INPUT_ONLY,
        ..Default::default()
    });
    let status = match aim {
        Aim::Focus | Aim::Manager => {
            x.one(GrabKeyboardRequest {
                grab_window,
                pointer_mode: mode,
                keyboard_mode: mode,
                ..Default::default()
            })
            .await?
            .status
        }
        Aim::Pointer(_) => {
            x.one(GrabPointerRequest {
                grab_window,
                pointer_mode: mode,
                keyboard_mode: mode,
                ..Default::default()
            })
            .await?
            .status
        }
    };
    x.send(DestroyWindowRequest { window: grab_window });
    Ok(status != GrabStatus::NOT_VIEWABLE)
}
