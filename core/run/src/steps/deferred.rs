//! The steps that have returned `held` and go on, and their results until a reply brings them.

use std::sync::{Arc, Mutex};

use hb_api::step::StepReply;
use hb_store::lock;
use tokio_util::task::AbortOnDropHandle;

use super::step::Step;
use crate::changes::Changes;

pub(super) struct DeferredSteps {
    steps: Mutex<Vec<DeferredStep>>,
    changes: Changes,
}

struct DeferredStep {
    step: Arc<Step>,
    result: Option<StepReply>,
    _task: AbortOnDropHandle<()>,
}

impl DeferredSteps {
    pub(super) fn new(changes: &Changes) -> Arc<Self> {
        Arc::new(Self { steps: Mutex::default(), changes: changes.clone() })
    }

    /// Runs `finishing` in the background, if `may_go_on` is true.
    ///
    /// That is checked under the lock, so a step never slips in behind a [`Self::cancel_all`].
    pub(super) fn add(
        self: &Arc<Self>,
        step: Arc<Step>,
        may_go_on: impl FnOnce() -> bool,
        finishing: impl Future<Output = StepReply> + Send + 'static,
    ) {
        let mut steps = lock(&self.steps);
        if !may_go_on() {
            return;
        }
        let this = self.clone();
        let number = step.number;
        let task = tokio::spawn(async move {
            let result = finishing.await;
            if let Some(own) = lock(&this.steps).iter_mut().find(|own| own.step.number == number) {
                own.result = Some(result);
            }
            this.changes.notify();
        });
        steps.push(DeferredStep { step, result: None, _task: AbortOnDropHandle::new(task) });
        self.changes.notify();
    }

    /// The steps that have no result yet, oldest first.
    pub(super) fn unfinished(&self) -> Vec<Arc<Step>> {
        let steps = lock(&self.steps);
        let unfinished = steps.iter().filter(|deferred| deferred.result.is_none());
        unfinished.map(|deferred| deferred.step.clone()).collect()
    }

    pub(super) fn is_unfinished(&self, step: &Step) -> bool {
        self.unfinished().iter().any(|other| other.number == step.number)
    }

    /// Removes the finished steps that are `wanted`, and returns them with their results.
    pub(super) fn take_finished(
        &self,
        is_wanted: impl Fn(&Step) -> bool,
    ) -> Vec<(Arc<Step>, StepReply)> {
        let mut steps = lock(&self.steps);
        let finished =
            steps.extract_if(.., |deferred| deferred.result.is_some() && is_wanted(&deferred.step));
        finished.filter_map(|deferred| Some((deferred.step, deferred.result?))).collect()
    }

    pub(super) fn cancel_all(&self) {
        lock(&self.steps).clear();
        self.changes.notify();
    }
}
