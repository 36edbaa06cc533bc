//! A run's desktop: its start, its video, what the person does with it, and the files that it leaves.

use std::sync::Arc;
use std::time::Duration;

use hb_browser::{Code, Fault, Result};
use hb_desktop::{Action, Desktop, Said, Session};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStdout;
use tokio::time::{Instant, sleep, timeout};

use super::life::START_TIME;
use super::{CONTROL_SOCKET, Run, Stage};
use crate::home::SocketPath;
use crate::video::Video;

const BETWEEN_FRAMES: Duration = Duration::from_secs(1);

impl Run {
    /// Its desktop, once that is up.
    pub(crate) async fn desktop(&self) -> Result<Arc<Desktop>> {
        self.until(|live| match &live.stage {
            Stage::Desktop(desktop) => Some(Ok(desktop.clone())),
            Stage::Queued | Stage::Preparing => None,
            Stage::Over(fault) => Some(Err(fault.clone())),
            Stage::Up(_) | Stage::Testing => {
                Some(Err(Fault::new(Code::Usage, "That run has no desktop.", "Reload the page.")))
            }
        })
        .await
    }

    /// Whether a viewer's message may pass. Only a person who has taken over can operate.
    pub(crate) fn admits(&self, said: &Said) -> bool {
        !said.is_input || self.check_taken_over().is_ok()
    }

    pub(crate) async fn open_app(&self, app: String) -> Result<()> {
        self.check_taken_over()?;
        self.desktop().await?.perform(&Action::OpenApp { app }).await.map(drop)
    }

    /// It stops as the person gives the desktop back.
    pub(crate) async fn type_text(&self, text: &str) -> Result<()> {
        let desktop = self.desktop().await?;
        self.check_taken_over()?;
        tokio::select! {
            typed = desktop.type_for_person(text) => typed,
            () = self.until(|live| (!live.is_taken_over()).then_some(())) => self.check_taken_over(),
        }
    }

    pub(super) fn desktop_now(&self) -> Option<Arc<Desktop>> {
        if let Stage::Desktop(desktop) = &self.live.borrow().stage {
            Some(desktop.clone())
        } else {
            None
        }
    }

    pub(super) fn session(&self) -> Result<Session> {
        let control = SocketPath::to(&self.folder().join(CONTROL_SOCKET));
        let control = control.map_err(|error| Fault::system("open the run's folder", error))?;
        // An entry may expire during the run, and none can begin.
        Ok(Session::new(control, &self.policy().loopback_ports(std::time::UNIX_EPOCH)))
    }

    /// Returns when the sandbox has gone.
    pub(super) async fn serve_desktop(
        self: &Arc<Self>,
        kind: &str,
        output: ChildStdout,
    ) -> Result<()> {
        let starting = async {
            let mut line = String::new();
            let _ = BufReader::new(output.take(100)).read_line(&mut line).await;
            if line.trim() != "ready" {
                // The sandbox is ending, and says why.
                std::future::pending::<()>().await;
            }
            let control = self.await_control().await;
            Desktop::start(self.session()?, self.policy().into_owned())
                .await
                .map(|it| (Arc::new(it), control))
        };
        let (desktop, control) = timeout(START_TIME, starting).await.map_err(|_| {
            Fault::new(
                Code::Timeout,
                "The desktop did not start in two minutes.",
                "See sandbox.log in the run's folder.",
            )
        })??;
        self.record_versions(kind, json!({}))?;
        self.change(|live| live.stage = Stage::Desktop(desktop.clone()));
        tokio::select! {
            failure = self.follow(control) => failure,
            () = self.film_desktop(&desktop) => Ok(()),
            () = self.clear_for_person(&desktop) => Ok(()),
        }
    }

    /// The model may have left a key or a button down. It never returns.
    async fn clear_for_person(&self, desktop: &Desktop) {
        let mut seen = 0;
        loop {
            seen = self.until(|live| Some(live.takeovers).filter(|it| *it != seen)).await;
            let _ = desktop.change_hands().await;
        }
    }

    /// It never returns. The run goes on without its video.
    async fn film_desktop(&self, desktop: &Desktop) {
        let filming = async {
            let (mut video, began) = (Video::create(&self.folder()).ok()?, Instant::now());
            let mut last = Vec::new();
            loop {
                if let Some(jpeg) = self.picture_of_desktop(desktop).await.filter(|it| *it != last)
                {
                    video.add(began.elapsed(), &jpeg).ok()?;
                    last = jpeg;
                }
                // It also looks now and then, for what was drawn in between.
                let _ = desktop.await_drawing(3 * BETWEEN_FRAMES).await;
                sleep(BETWEEN_FRAMES).await;
            }
        };
        let _: Option<()> = filming.await;
        std::future::pending().await
    }

    /// There is none while the person has the desktop, since what they type shows there.
    pub(super) async fn picture_of_desktop(&self, desktop: &Desktop) -> Option<Vec<u8>> {
        let is_wanted = || !self.live.borrow().is_taken_over();
        let jpeg = if is_wanted() { desktop.picture().await.ok() } else { None };
        jpeg.filter(|_| is_wanted())
    }
}
