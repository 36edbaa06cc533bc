//! A handle to a DOM node in hb's isolated world.

use hb_api::browser::Ref;
use hb_api::{Code, Fault, Result, clip};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cdp::methods::{
    CallArgument, CallFunctionOn, DescribeObject, GetProperties, ReleaseObject,
};
use crate::cdp::types::{FrameId, NodeDescription, RemoteObject};
use crate::cdp::{Session, from_value};
use crate::state::{SharedState, stale_ref};

const DISPATCHER: &str = "function (name, args) { return hb[name](this, ...(args || [])) }";

/// Dropping it releases the JavaScript object.
pub(crate) struct Node {
    pub(crate) frame: FrameId,
    pub(crate) session: Session,
    pub(super) object_id: String,
    /// The ref by which it was found, for error messages.
    pub(super) found_by: Option<Ref>,
    pub(super) state: SharedState,
}

/// What a function of the scripts returns when it cannot do its job.
#[derive(Deserialize)]
struct Problem {
    problem: ProblemKind,
    #[serde(default)]
    detail: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ProblemKind {
    Detached,
    Covered,
    NotReady,
    #[serde(other)]
    WrongTarget,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Return {
    Value,
    Handle,
}

impl Node {
    pub(crate) async fn describe(&self) -> Result<NodeDescription> {
        Ok(self.session.call(DescribeObject { object_id: &self.object_id }).await?.node)
    }

    /// Calls a function of the scripts that returns data, or a [`Problem`].
    pub(super) async fn call<T: DeserializeOwned + Default>(
        &self,
        function: &str,
        arguments: impl Serialize,
    ) -> Result<T> {
        let value = self.invoke(function, CallArgument::new(arguments), Return::Value).await?.value;
        match value.as_object().map(Problem::deserialize) {
            Some(Ok(problem)) => Err(self.explain(&problem)),
            _ => Ok(from_value(value)),
        }
    }

    /// Calls a function of the scripts that returns another node of the same frame, or null.
    pub(super) async fn call_for_node(
        &self,
        function: &str,
        arguments: impl Serialize,
    ) -> Result<Option<Self>> {
        let found = self.invoke(function, CallArgument::new(arguments), Return::Handle).await?;
        Ok(self.in_same_frame(found))
    }

    /// Calls a function of the scripts that returns an array of nodes of the same frame.
    pub(super) async fn call_for_nodes(
        &self,
        function: &str,
        arguments: impl Serialize,
    ) -> Result<Vec<Self>> {
        let Some(array) = self.call_for_node(function, arguments).await? else {
            return Ok(Vec::new());
        };
        let listing = GetProperties { object_id: &array.object_id, own_properties: true };
        let items = self.session.call(listing).await?.result.into_iter();
        Ok(items.filter_map(|item| self.in_same_frame(item.value)).collect())
    }

    fn in_same_frame(&self, object: RemoteObject) -> Option<Self> {
        object.object_id.map(|object_id| Self {
            frame: self.frame.clone(),
            session: self.session.clone(),
            object_id,
            found_by: self.found_by,
            state: self.state.clone(),
        })
    }

    async fn invoke(
        &self,
        function: &str,
        arguments: CallArgument,
        wanted: Return,
    ) -> Result<RemoteObject> {
        let call = self.session.call(CallFunctionOn {
            object_id: &self.object_id,
            function_declaration: DISPATCHER,
            arguments: [CallArgument::new(function), arguments],
            return_by_value: wanted == Return::Value,
            await_promise: true,
        });
        let is_stale = |target: &Ref| self.label(*target).is_none();
        let reply =
            call.await.map_err(|fault| self.found_by.filter(is_stale).map_or(fault, detached))?;
        match reply.exception_details {
            Some(exception) => Err(Fault::browser(&exception.to_text())),
            None => Ok(reply.result),
        }
    }

    fn label(&self, target: Ref) -> Option<String> {
        self.state.lock().refs.get(target).ok().map(|element| element.label)
    }

    fn explain(&self, problem: &Problem) -> Fault {
        let detail = clip(&problem.detail, 300);
        let subject = self.found_by.map_or("The element".into(), |target| {
            format!("@{target} ({})", self.label(target).unwrap_or_default())
        });
        match problem.problem {
            ProblemKind::Detached => {
                self.found_by.map_or(Fault::browser("the element has been removed"), detached)
            }
            ProblemKind::Covered => Fault::new(
                Code::Covered,
                format!("{subject} is covered by {detail}."),
                "Close or move what covers it. A snapshot shows what can be clicked there.",
            ),
            ProblemKind::NotReady => Fault::new(
                Code::NotReady,
                format!("{subject} {detail}."),
                "Take a snapshot to see why, or give a longer timeout.",
            ),
            ProblemKind::WrongTarget => Fault::new(
                Code::WrongTarget,
                format!("{subject} {detail}."),
                "Take a snapshot, and check the ref and the command.",
            ),
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.session.send(ReleaseObject { object_id: &self.object_id });
    }
}

pub(super) fn detached(target: Ref) -> Fault {
    stale_ref(target, "its element is no longer in the page")
}
