//! Drives a desktop in a sandbox, for `hb`. Nothing here is an interface for other programs.
//!
//! This is an X client that runs outside the sandbox. So each action is judged where no app can change the code.
#![doc(hidden)]
#![allow(missing_docs)]

mod action;
mod catalog;
mod guard;
mod keyboard;
mod keys;
mod mouse;
mod picture;
mod quiet;
mod rfb;
mod scene;
mod session;
mod x;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use hb_browser::{Code, Fault, Result, clip};
use hb_policy::{App, AppUse, Policy};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use x11rb_protocol::protocol::xproto::SetSelectionOwnerRequest;

pub use crate::action::Action;
use crate::catalog::Catalog;
use crate::guard::Aim;
pub use crate::rfb::{Said, Viewer};
pub use crate::session::Session;
use crate::x::X;

const WIDTH: u16 = 1280;
const HEIGHT: u16 = 720;

const FOR_A_WINDOW: Duration = Duration::from_secs(30);

/// While it is on, it would convert what hb types.
const END_INPUT_METHOD: &str = "fcitx5-remote -c 2>/dev/null";

const AWAIT_DOWNLOADS: &str = r#"for _ in $(seq 20); do
  [ -n "$(find /downloads -name '*.crdownload')" ] || exit 0; sleep 0.2
done; echo unfinished"#;

pub struct Desktop {
    session: Session,
    policy: Policy,
    catalog: Catalog,
    names: x::Names,
    /// The client id of the window manager.
    manager: u32,
    /// What each client's process runs, by the client's id and the process's.
    processes: Mutex<HashMap<(u32, u32), App>>,
    borrowed: Mutex<keyboard::Borrowed>,
    /// noVNC's modules, by path. They are read before any app has run.
    pub viewer: BTreeMap<String, String>,
}

impl Desktop {
    /// Takes up a session that has said that it is ready.
    pub async fn start(session: Session, policy: Policy) -> Result<Self> {
        let (catalog, viewer) = tokio::try_join!(Catalog::read(&session), session.viewer())?;
        let mut x = X::connect(&session, x::Names::default()).await?;
        let names = x.learn_names().await?;
        let manager = scene::manager(&mut x).await?;
        let (processes, borrowed) = Default::default();
        Ok(Self { session, policy, catalog, names, manager, processes, borrowed, viewer })
    }

    /// The name and the tier of each app that may be opened.
    pub fn apps(&self) -> Vec<Value> {
        let judged = self.catalog.offered().map(|it| (it, self.policy.judge_app(&it.app).tier));
        let open = judged.filter(|(_, tier)| tier.allows(AppUse::View));
        open.map(|(it, tier)| json!({ "app": it.name, "is": it.app.title, "tier": tier.code() }))
            .collect()
    }

    /// The app that would get `action` now.
    pub async fn receiver(&self, action: &Action) -> Option<String> {
        if let Action::OpenApp { app } = action {
            return Some(clip(self.catalog.find(app).map_or(app, |it| &it.name), 100));
        }
        let (aim, mut x) = (action.aim()?, self.x().await.ok()?);
        let scene = self.scene(&mut x).await.ok()?;
        scene.receivers(&mut x, aim).await.ok()?.iter().find_map(|it| it.name.clone())
    }

    /// Carries an action out as far as the tiers allow. A picture comes as `Done::Picture`.
    pub async fn perform(&self, action: &Action) -> Result<Done> {
        let x = &mut self.x().await?;
        match action {
            Action::Screenshot {} => return self.look(x, None).await,
            Action::Zoom { region } => return self.look(x, Some(*region)).await,
            Action::CursorPosition {} => {
                let [across, down] = x.pointer().await?.at;
                return Ok(Done::Said(format!("X={across},Y={down}")));
            }
            Action::Wait { duration } => sleep(action::seconds(*duration)?).await,
            Action::OpenApp { app } => self.open(x, app).await?,
            Action::Type { text } => self.write(x, text, Some(Aim::Focus)).await?,
            Action::Key { text, repeat } => self.press(x, text, repeat.unwrap_or(1)).await?,
            Action::HoldKey { text, duration } => {
                self.hold(x, text, action::seconds(*duration)?).await?
            }
            _ => self.use_mouse(x, action).await?,
        }
        x.settle().await.map(|()| Done::Said("Done.".into()))
    }

    /// Types for the person, whom no tier binds.
    pub async fn type_for_person(&self, text: &str) -> Result<()> {
        self.session.output(END_INPUT_METHOD, &[]).await?;
        self.write(&mut self.x().await?, text, None).await
    }

    /// Waits until the apps have dealt with the person's last keys, which the model's first must not overtake.
    pub async fn await_apps(&self) -> Result<()> {
        self.x().await?.settle().await
    }

    /// Lets go of all keys and buttons, empties the clipboards and turns the input method off, as the desktop changes hands.
    pub async fn change_hands(&self) -> Result<()> {
        let x = &mut self.x().await?;
        self.release_keys(x).await?;
        self.return_keys(x).await;
        (1..=3).for_each(|button| x.fake(x::Event::Button(button, false)));
        // 1 is PRIMARY.
        for selection in [1, self.names.clipboard] {
            x.send(SetSelectionOwnerRequest { owner: 0, selection, time: 0 });
        }
        x.sync().await?;
        self.session.output(END_INPUT_METHOD, &[]).await.map(drop)
    }

    /// Waits a little for the browser's downloads, and says whether they have all ended.
    pub async fn finish_downloads(&self) -> Result<bool> {
        self.session.output(AWAIT_DOWNLOADS, &[]).await.map(|said| said.is_empty())
    }

    /// A new connection to the VNC server.
    pub async fn vnc(&self) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>> {
        self.session.connect(self.session.vnc_port()).await
    }

    async fn open(&self, x: &mut X, name: &str) -> Result<()> {
        let entry = self.catalog.find(name);
        let unknown = App { programs: vec![name.trim().into()], ..App::default() };
        let ruling = self.policy.judge_app(entry.map_or(&unknown, |it| &it.app));
        if !ruling.tier.allows(AppUse::View) {
            return Err(guard::refusal(name, &ruling));
        }
        let entry = entry.filter(|it| it.is_offered).ok_or_else(|| {
            let message = format!("This desktop has no app \"{}\".", clip(name, 100));
            Fault::new(Code::Usage, message, "Name one from the list of its apps.")
        })?;
        let before = self.scene(x).await?.outline();
        self.session.launch(&self.catalog.command(entry)).await?;
        let appearing = async {
            while self.scene(x).await?.outline().iter().all(|it| before.contains(it)) {
                sleep(Duration::from_millis(100)).await;
            }
            Ok(())
        };
        timeout(FOR_A_WINDOW, appearing).await.map_err(|_| {
            Fault::new(Code::Timeout, "The app has shown no new window.", "Take a screenshot.")
        })?
    }

    /// Each action has a connection of its own. When it is cut short, that ends, and its hold on the server with it.
    async fn x(&self) -> Result<X> {
        X::connect(&self.session, self.names).await
    }
}

pub enum Done {
    Said(String),
    /// With a line for each window, the foremost first.
    Picture {
        jpeg: Vec<u8>,
        windows: Vec<String>,
    },
}

fn broken(why: impl std::fmt::Display) -> Fault {
    let message =
        format!("The desktop did not answer as it should: {}.", clip(&why.to_string(), 200));
    Fault::new(Code::System, message, "Take a screenshot before you act again.")
}

fn wrong(why: impl std::fmt::Display) -> Fault {
    Fault::new(Code::Usage, format!("The call is wrong: {why}."), "Mend the call.")
}
