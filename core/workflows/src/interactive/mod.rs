//! A browser that an outside agent drives, one command at a time.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use hb_api::record::RunKind;
use hb_api::{Feature, Result};
use hb_policy::{Keep, mask_url};
use hb_run::{Ending, Profile, Run, Shape, StepObserver, Workflow, site_of};
use hb_store::records::Records;

use crate::recording::note_step;

pub struct Interactive {
    start_url: String,
}

impl Interactive {
    /// `start_url` is that of the `open` command which starts the run.
    pub fn new(start_url: &str) -> Self {
        Self { start_url: start_url.into() }
    }
}

impl Workflow for Interactive {
    fn profile(&self, _: &Records) -> Profile {
        let asked = format!("open {}", mask_url(&self.start_url, Keep::Names));
        let site = site_of(&self.start_url);
        Profile {
            start_url: Some(self.start_url.clone()),
            progress: Box::new(move |steps| match steps {
                1 => format!("1 step, starting at {site}."),
                _ => format!("{steps} steps, starting at {site}."),
            }),
            shape: Shape::ClientCommands,
            ..Profile::new(Feature::Browse, RunKind::Browse, asked)
        }
    }

    /// The agent's commands go straight to the run's steps, and its `close` ends the run.
    fn run(self: Arc<Self>, run: Arc<Run>) -> BoxFuture<'static, Result<Ending>> {
        run.lifecycle.request_sandbox();
        Box::pin(std::future::pending())
    }

    fn step_observer(&self) -> Option<StepObserver> {
        Some(note_step)
    }
}
