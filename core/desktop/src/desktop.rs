//! A running desktop, and the dispatch of actions to its keyboard, mouse and screen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hb_api::{Code, Fault, Result, clip};
use hb_policy::{App, AppUse, Policy};
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};
use x11rb_protocol::protocol::xproto::{AtomEnum, SetSelectionOwnerRequest};

use crate::action::{self, Action, Click};
use crate::catalog::Catalog;
use crate::error::{invalid_call, tier_refusal};
use crate::input::{
    InputGuard, Keyboard, Keymap, LEFT_BUTTON, MIDDLE_BUTTON, Mouse, RIGHT_BUTTON, Typist,
    release_keys,
};
use crate::inspector::Inspector;
use crate::screenshot::{Region, Screenshot};
use crate::session::Session;
use crate::x11::{Connection, InputEvent, Press, ServerIds};

/// How long an app has to show its first window.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(30);
const LAUNCH_POLL_INTERVAL: Duration = Duration::from_millis(100);

const MAX_SCROLL_AMOUNT: u32 = 100;

/// An active input method would convert the text that hb types.
const DEACTIVATE_INPUT_METHOD: &str = "fcitx5-remote -c 2>/dev/null";

/// Prints nothing if Chromium's downloads finish within four seconds.
const AWAIT_DOWNLOADS: &str = r#"for _ in $(seq 20); do
  [ -n "$(find /downloads -name '*.crdownload')" ] || exit 0; sleep 0.2
done; echo unfinished"#;

pub struct Desktop {
    session: Arc<Session>,
    server_ids: ServerIds,
    inspector: Inspector,
    keymap: Keymap,
    /// noVNC's modules, by path. They are read before any app has run, so no app can have changed them.
    pub viewer: BTreeMap<String, String>,
}

pub enum ActionOutput {
    Text(String),
    Screenshot {
        jpeg: Vec<u8>,
        /// A line for each window, the topmost first.
        windows: Vec<String>,
    },
}

/// An app that may be opened.
#[derive(Clone, Serialize)]
pub struct AppInfo {
    /// The name to give to `open_app`.
    pub app: String,
    #[serde(rename = "is")]
    pub title: String,
    pub tier: &'static str,
}

impl Desktop {
    /// Connects to a session that has reported that it is ready.
    pub async fn start(session: Session, policy: Policy) -> Result<Self> {
        let session = Arc::new(session);
        let (catalog, viewer) = tokio::try_join!(Catalog::read(&session), session.viewer())?;
        let mut x11 = Connection::connect(&session, ServerIds::default()).await?;
        let server_ids = x11.look_up_ids().await?;
        let inspector = Inspector::new(&mut x11, session.clone(), policy, catalog).await?;
        Ok(Self { session, server_ids, inspector, keymap: Keymap::default(), viewer })
    }

    pub fn available_apps(&self) -> Vec<AppInfo> {
        let Inspector { catalog, policy, .. } = &self.inspector;
        let available = catalog.offered().filter_map(|entry| {
            let tier = policy.judge_app(&entry.app).tier;
            let title = entry.app.title.clone();
            tier.allows(AppUse::View).then(|| AppInfo {
                app: entry.name.clone(),
                title,
                tier: tier.code(),
            })
        });
        available.collect()
    }

    /// The name of the app that would receive `action` now.
    pub async fn receiver(&self, action: &Action) -> Option<String> {
        if let Action::OpenApp { app } = action {
            return Some(clip(
                self.inspector.catalog.find(app).map_or(app, |entry| &entry.name),
                100,
            ));
        }
        let target = action.target()?;
        let x11 = &mut self.connect().await.ok()?;
        let scene = self.inspector.scene(x11).await.ok()?;
        target.receivers(x11, &scene).await.ok()?.iter().find_map(|window| window.app.clone())
    }

    /// Carries out a model's action, as far as the apps' tiers allow.
    pub async fn perform(&self, action: &Action) -> Result<ActionOutput> {
        let x11 = &mut self.connect().await?;
        match action {
            Action::Screenshot {} => return self.screenshot(x11, None).await,
            Action::Zoom { region } => {
                return self.screenshot(x11, Some(Region::new(*region)?)).await;
            }
            Action::CursorPosition {} => {
                let [x, y] = x11.pointer().await?.position;
                return Ok(ActionOutput::Text(format!("X={x},Y={y}")));
            }
            Action::Wait { duration } => sleep(action::seconds(*duration)?).await,
            Action::OpenApp { app } => self.open_app(x11, app).await?,
            Action::Type { text } => self.keyboard(x11).type_text(text, Typist::Model).await?,
            Action::Key { text, repeat } => {
                self.keyboard(x11).press(text, repeat.unwrap_or(1)).await?
            }
            Action::HoldKey { text, duration } => {
                self.keyboard(x11).hold(text, action::seconds(*duration)?).await?
            }
            Action::LeftClick(click) => self.click(x11, click, LEFT_BUTTON, 1).await?,
            Action::DoubleClick(click) => self.click(x11, click, LEFT_BUTTON, 2).await?,
            Action::TripleClick(click) => self.click(x11, click, LEFT_BUTTON, 3).await?,
            Action::MiddleClick(click) => self.click(x11, click, MIDDLE_BUTTON, 1).await?,
            Action::RightClick(click) => self.click(x11, click, RIGHT_BUTTON, 1).await?,
            Action::Scroll { scroll_amount, .. } if *scroll_amount > MAX_SCROLL_AMOUNT => {
                return Err(invalid_call(format!("scroll_amount is at most {MAX_SCROLL_AMOUNT}")));
            }
            Action::Scroll { scroll_amount, scroll_direction, at } => {
                self.click(x11, at, *scroll_direction as u8, *scroll_amount).await?
            }
            Action::MouseMove { coordinate } => {
                self.mouse(x11).move_to(*coordinate, AppUse::Click).await?
            }
            Action::LeftMouseDown {} => self.mouse(x11).left_button(Press::Down).await?,
            Action::LeftMouseUp {} => self.mouse(x11).left_button(Press::Up).await?,
            Action::LeftClickDrag { start_coordinate, coordinate, text } => {
                self.mouse(x11).drag(*start_coordinate, *coordinate, text.as_deref()).await?
            }
        }
        x11.settle().await?;
        Ok(ActionOutput::Text("Done.".into()))
    }

    /// A JPEG of the screen as it is now, without waiting for the apps to finish drawing.
    pub async fn capture_jpeg(&self) -> Result<Vec<u8>> {
        Screenshot::take(&mut self.connect().await?, &self.inspector).await?.to_jpeg(None)
    }

    /// Waits until anything is drawn, or for `time`. Returns whether anything was drawn.
    pub async fn await_drawing(&self, time: Duration) -> Result<bool> {
        self.connect().await?.await_drawing(time).await
    }

    /// Types the user's text during a takeover. No tier applies.
    pub async fn type_for_user(&self, text: &str) -> Result<()> {
        self.session.output(DEACTIVATE_INPUT_METHOD, &[]).await?;
        self.keyboard(&mut self.connect().await?).type_text(text, Typist::User).await
    }

    /// Waits until the apps have processed the user's last keys, so that the model's first keys cannot overtake them.
    pub async fn await_apps(&self) -> Result<()> {
        self.connect().await?.settle().await
    }

    /// Releases all keys and buttons, empties the clipboards and deactivates the input method.
    /// Call this whenever control passes between the model and the user.
    pub async fn reset_input(&self) -> Result<()> {
        let x11 = &mut self.connect().await?;
        release_keys(x11).await?;
        self.keymap.unbind_all(x11).await;
        for button in [LEFT_BUTTON, MIDDLE_BUTTON, RIGHT_BUTTON] {
            x11.inject(InputEvent::Button(button, Press::Up));
        }
        for selection in [AtomEnum::PRIMARY.into(), self.server_ids.clipboard] {
            x11.send(SetSelectionOwnerRequest { owner: 0, selection, time: 0 });
        }
        x11.sync().await?;
        self.session.output(DEACTIVATE_INPUT_METHOD, &[]).await.map(drop)
    }

    /// Waits briefly for the browser's downloads. Returns whether all of them have ended.
    pub async fn finish_downloads(&self) -> Result<bool> {
        self.session.output(AWAIT_DOWNLOADS, &[]).await.map(|output| output.is_empty())
    }

    /// A new connection to the VNC server.
    pub async fn vnc(&self) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>> {
        self.session.connect(self.session.vnc_port()).await
    }

    async fn screenshot(
        &self,
        x11: &mut Connection,
        region: Option<Region>,
    ) -> Result<ActionOutput> {
        x11.settle().await?;
        let screenshot = Screenshot::take(x11, &self.inspector).await?;
        let jpeg = screenshot.to_jpeg(region)?;
        Ok(ActionOutput::Screenshot { jpeg, windows: screenshot.scene.describe() })
    }

    async fn click(
        &self,
        x11: &mut Connection,
        click: &Click,
        button: u8,
        count: u32,
    ) -> Result<()> {
        self.mouse(x11).click(click.coordinate, click.text.as_deref(), button, count).await
    }

    async fn open_app(&self, x11: &mut Connection, name: &str) -> Result<()> {
        let Inspector { catalog, policy, .. } = &self.inspector;
        let entry = catalog.find(name);
        // An off-limits app is refused as such, whether or not it is installed.
        let unlisted = App { programs: vec![name.trim().into()], ..App::default() };
        let ruling = policy.judge_app(entry.map_or(&unlisted, |entry| &entry.app));
        if !ruling.tier.allows(AppUse::View) {
            return Err(tier_refusal(name, &ruling));
        }
        let entry = entry.filter(|entry| entry.is_offered).ok_or_else(|| {
            let message = format!("This desktop has no app \"{}\".", clip(name, 100));
            Fault::new(Code::Usage, message, "Name one from the list of its apps.")
        })?;
        let before = self.inspector.scene(x11).await?.app_windows();
        self.session.launch(&catalog.command(entry)).await?;
        let new_window = async {
            while self
                .inspector
                .scene(x11)
                .await?
                .app_windows()
                .iter()
                .all(|now| before.contains(now))
            {
                sleep(LAUNCH_POLL_INTERVAL).await;
            }
            Ok(())
        };
        timeout(LAUNCH_TIMEOUT, new_window).await.map_err(|_| {
            Fault::new(Code::Timeout, "The app has shown no new window.", "Take a screenshot.")
        })?
    }

    fn keyboard<'a>(&'a self, x11: &'a mut Connection) -> Keyboard<'a> {
        Keyboard { x11, guard: InputGuard(&self.inspector), keymap: &self.keymap }
    }

    fn mouse<'a>(&'a self, x11: &'a mut Connection) -> Mouse<'a> {
        Mouse { x11, guard: InputGuard(&self.inspector), keymap: &self.keymap }
    }

    /// Each action has its own connection. If the action is cancelled, the connection closes, which releases any
    /// grab of the server.
    async fn connect(&self) -> Result<Connection> {
        Connection::connect(&self.session, self.server_ids).await
    }
}
