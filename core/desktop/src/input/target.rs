//! Works out which windows could receive an input event.

use hb_api::Result;
use x11rb_protocol::protocol::xproto::{
    CreateWindowRequest, DestroyWindowRequest, GrabKeyboardRequest, GrabMode, GrabPointerRequest,
    GrabStatus, TranslateCoordinatesRequest, WindowClass,
};
use xkeysym::Keysym;

use crate::scene::{Scene, Window};
use crate::screen::Point;
use crate::x11::Connection;

#[derive(Clone, Copy)]
pub(crate) enum InputTarget {
    /// The window that has the keyboard focus.
    Focus,
    /// The window at this point, or else under the pointer.
    Pointer(Option<Point>),
    /// The window manager, unless an app has grabbed the keyboard.
    WindowManager,
}

impl InputTarget {
    /// Alt+Tab reaches no app, so it can switch away from a window that may not get keys.
    pub(crate) fn of_chord(chord: &[Keysym]) -> Self {
        if chord == [Keysym::Alt_L, Keysym::Tab] { Self::WindowManager } else { Self::Focus }
    }

    /// The windows that could receive the input, the most likely first.
    pub(crate) async fn receivers<'a>(
        self,
        x11: &mut Connection,
        scene: &'a Scene,
    ) -> Result<Vec<&'a Window>> {
        let mut receivers = match (self, scene.focused()) {
            (Self::WindowManager, _) => Vec::new(),
            (Self::Focus, Some(window)) => vec![window],
            (Self::Pointer(Some(point)), _) => windows_at(x11, scene, point).await?,
            // If no window has the focus, keys go to the one under the pointer.
            (Self::Focus, None) | (Self::Pointer(None), _) => {
                let point = x11.pointer().await?.position;
                windows_at(x11, scene, point).await?
            }
        };
        // The server does not say who holds a grab. A menu or a prompt does, and it is a popup or has the focus.
        if self.is_grabbed(x11).await? {
            let popups = scene.windows.iter().filter(|window| window.is_popup);
            receivers.extend(popups.chain(scene.focused()));
        }
        Ok(receivers)
    }

    /// Tries to grab the device for an unmapped window. That always fails, and the status shows whether the reason
    /// is another client's grab.
    async fn is_grabbed(self, x11: &mut Connection) -> Result<bool> {
        let grab_window = x11.new_id();
        x11.send(CreateWindowRequest {
            wid: grab_window,
            parent: x11.root,
            width: 1,
            height: 1,
            class: WindowClass::INPUT_ONLY,
            ..Default::default()
        });
        let [pointer_mode, keyboard_mode] = [GrabMode::ASYNC; 2];
        let status = match self {
            Self::Focus | Self::WindowManager => {
                let request = GrabKeyboardRequest {
                    grab_window,
                    pointer_mode,
                    keyboard_mode,
                    ..Default::default()
                };
                x11.call(request).await?.status
            }
            Self::Pointer(_) => {
                let request = GrabPointerRequest {
                    grab_window,
                    pointer_mode,
                    keyboard_mode,
                    ..Default::default()
                };
                x11.call(request).await?.status
            }
        };
        x11.send(DestroyWindowRequest { window: grab_window });
        Ok(status != GrabStatus::NOT_VIEWABLE)
    }
}

async fn windows_at<'a>(
    x11: &mut Connection,
    scene: &'a Scene,
    point: Point,
) -> Result<Vec<&'a Window>> {
    // The server does the hit test, since only it knows the windows' shapes.
    let [src_x, src_y] = point;
    let request =
        TranslateCoordinatesRequest { src_window: x11.root, dst_window: x11.root, src_x, src_y };
    let hit = x11.call(request).await?.child;
    let mut windows: Vec<_> = scene.windows.iter().filter(|window| window.id == hit).collect();
    // During a drag, the window under the pointer is the drag's icon, and the drop goes to the one below it.
    if x11.pointer().await?.is_left_button_down {
        windows
            .extend(scene.windows.iter().rfind(|window| !window.is_popup && window.covers(point)));
    }
    Ok(windows)
}
