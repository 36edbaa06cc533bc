//! Runs without a sandbox, for tests on tokio's paused clock.

use std::future::pending;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use hb_api::record::{RunKind, RunRecord};
use hb_api::{Code, Fault, Feature, Result};
use hb_control::Hold;
use hb_store::home::Home;
use hb_store::lock;
use hb_store::records::{Consent, Records};
use hb_store::settings::Settings;
use tempfile::TempDir;

use crate::{Ending, Profile, Run, RunHandle, RunSpec, SandboxNeeds, Services, Shape, Workflow};

type Body = Box<dyn FnOnce(Arc<Run>) -> BoxFuture<'static, Result<Ending>> + Send>;

/// A home of its own, with the default settings.
pub(crate) struct TestHome {
    pub(crate) services: Arc<Services>,
    _folder: TempDir,
}

impl TestHome {
    pub(crate) fn new() -> Self {
        let home = Self::without_consent();
        home.services.records.consents.add(Feature::Browse, Consent::Given).unwrap();
        home
    }

    pub(crate) fn without_consent() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::open(folder.path()).unwrap();
        let records = home.records().unwrap();
        let services = Services::new(home, records, &Settings::default(), None);
        Self { services: Arc::new(services), _folder: folder }
    }

    /// A run that waits for a client's commands.
    pub(crate) fn interactive(&self) -> RunHandle {
        self.start(Shape::ClientCommands, None, |_| pending())
    }

    pub(crate) fn start<Work: Future<Output = Result<Ending>> + Send + 'static>(
        &self,
        shape: Shape,
        parent: Option<&Run>,
        body: impl FnOnce(Arc<Run>) -> Work + Send + 'static,
    ) -> RunHandle {
        let body: Body = Box::new(|run| Box::pin(body(run)));
        let workflow = TestWorkflow { shape, body: Mutex::new(Some(body)) };
        let spec =
            RunSpec { name: "test", through: "a test", env: Vec::new(), policy: None, parent };
        RunHandle::start(&self.services, spec, Arc::new(workflow)).unwrap()
    }
}

struct TestWorkflow {
    shape: Shape,
    body: Mutex<Option<Body>>,
}

impl Workflow for TestWorkflow {
    fn profile(&self, _: &Records) -> Profile {
        Profile {
            shape: self.shape,
            ..Profile::new(Feature::Browse, RunKind::Browse, "test".into())
        }
    }

    fn sandbox(&self, _: &Run) -> Result<SandboxNeeds> {
        Err(Fault::new(Code::Usage, "No sandbox.", ""))
    }

    fn run(self: Arc<Self>, run: Arc<Run>) -> BoxFuture<'static, Result<Ending>> {
        lock(&self.body).take().unwrap()(run)
    }
}

pub(crate) fn record_of(run: &Run) -> RunRecord {
    run.records().runs.get(run.id()).unwrap().unwrap()
}

/// A write as the proxy announces it.
pub(crate) fn held_write(id: &str) -> Hold {
    let mut hold = Hold::default();
    hold.id = id.into();
    hold.method = "POST".into();
    hold.url = "https://shop.test/order?item=7".into();
    hold.preview = "password=hunter2".into();
    hold.size = 16;
    hold.sha256 = "hash of the body".into();
    hold.digest = Some("keyed hash of the body".into());
    hold
}
