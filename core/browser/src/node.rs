//! A node of a page, held in a JavaScript context of our own, where `page.js` runs on it.

use serde_json::{Value, json};

use crate::Browser;
use crate::cdp::Fields;
use crate::command::Ref;
use crate::fault::{Code, Fault, Result, clip};
use crate::journal::thrown;
use crate::state::stale;

const PAGE_SCRIPT: &str = include_str!("page.js");

pub(crate) struct Node<'a> {
    browser: &'a Browser,
    pub(crate) frame: String,
    pub(crate) session: String,
    /// The protocol's backend node id, where it is known.
    pub(crate) id: i64,
    object: String,
    name: Option<Ref>,
}

impl Browser {
    /// The node that a ref stands for.
    pub(crate) async fn node(&self, name: Ref) -> Result<Node<'_>> {
        let element = self.state().element(name)?;
        let mut node = self.node_in(&element.frame, element.node).await.map_err(|_| gone(name))?;
        node.name = Some(name);
        Ok(node)
    }

    /// The same, or with no ref the current tab's document.
    pub(crate) async fn node_or_page(&self, name: Option<Ref>) -> Result<Node<'_>> {
        match name {
            Some(name) => self.node(name).await,
            None => self.document(&self.main_frame()?).await,
        }
    }

    pub(crate) async fn node_in(&self, frame: &str, id: i64) -> Result<Node<'_>> {
        let (session, world) = self.world(frame).await?;
        let params = json!({ "backendNodeId": id, "executionContextId": world });
        let found = self.cdp.call(&session, "DOM.resolveNode", params).await?;
        let object = found.text("/object/objectId").into();
        Ok(Node { browser: self, frame: frame.into(), session, id, object, name: None })
    }

    pub(crate) async fn document(&self, frame: &str) -> Result<Node<'_>> {
        let (session, world) = self.world(frame).await?;
        let params = json!({ "expression": "document", "contextId": world });
        let found = self.cdp.call(&session, "Runtime.evaluate", params).await?;
        let object = found.text("/result/objectId").into();
        Ok(Node { browser: self, frame: frame.into(), session, id: 0, object, name: None })
    }

    /// The element that holds `frame`, in its parent.
    pub(crate) async fn owner(&self, frame: &str) -> Result<Node<'_>> {
        let parent = self.state().frame(frame)?.parent.clone().unwrap_or_default();
        let session = self.state().frame(&parent)?.session.clone();
        let found =
            self.cdp.call(&session, "DOM.getFrameOwner", json!({ "frameId": frame })).await?;
        self.node_in(&parent, found.number("/backendNodeId") as i64).await
    }

    /// A frame's session and our context in it, which is made on first use.
    async fn world(&self, id: &str) -> Result<(String, i64)> {
        let (session, document, known) =
            self.state().frame(id).map(|it| (it.session.clone(), it.document, it.world))?;
        if let Some(world) = known {
            return Ok((session, world));
        }
        let params = json!({ "frameId": id, "worldName": "hb" });
        let made = self.cdp.call(&session, "Page.createIsolatedWorld", params).await?;
        let world = made.number("/executionContextId") as i64;
        let params = json!({ "expression": PAGE_SCRIPT, "contextId": world });
        self.cdp.send(&session, "Runtime.evaluate", params);
        let mut state = self.state();
        let frame = state.frame(id)?;
        if frame.document != document {
            return Err(Fault::browser("the page has navigated"));
        }
        frame.world = Some(world);
        Ok((session, world))
    }
}

impl<'a> Node<'a> {
    /// Calls a verb of `page.js` on this node. A verb that objects gives a fault.
    pub(crate) async fn run(&self, verb: &str, arguments: Value) -> Result<Value> {
        let mut result = self.call(verb, arguments, true).await?;
        let value = result.get_mut("value").map(Value::take).unwrap_or_default();
        let Some(problem) = value.get("problem").and_then(Value::as_str) else { return Ok(value) };
        let detail = clip(value.text("/detail"), 300);
        let subject = self.name.map_or("The element".into(), |name| {
            format!("@{name} ({})", self.browser.label(name).unwrap_or_default())
        });
        let (code, message, next) = match problem {
            "gone" => return Err(self.name.map_or(Fault::browser("the element has gone"), gone)),
            "covered" => (
                Code::Covered,
                format!("{subject} is covered by {detail}."),
                "Close or move what covers it. A snapshot shows what can be clicked there.",
            ),
            "not-ready" => (
                Code::NotReady,
                format!("{subject} {detail}."),
                "Take a snapshot to see why, or give a longer timeout.",
            ),
            _ => (
                Code::WrongTarget,
                format!("{subject} {detail}."),
                "Take a snapshot, and check the ref and the command.",
            ),
        };
        Err(Fault::new(code, message, next))
    }

    /// Calls a verb that gives another node.
    pub(crate) async fn follow(&self, verb: &str, arguments: Value) -> Result<Option<Node<'a>>> {
        let result = self.call(verb, arguments, false).await?;
        Ok(result.at("/objectId").as_str().map(|object| Node {
            frame: self.frame.clone(),
            session: self.session.clone(),
            id: 0,
            object: object.into(),
            ..*self
        }))
    }

    /// The protocol's description: name, attributes, shadow roots and the frame inside.
    pub(crate) async fn describe(&self) -> Result<Value> {
        let params = json!({ "objectId": self.object });
        let mut found = self.browser.cdp.call(&self.session, "DOM.describeNode", params).await?;
        Ok(found.get_mut("node").map(Value::take).unwrap_or_default())
    }

    async fn call(&self, verb: &str, arguments: Value, by_value: bool) -> Result<Value> {
        let params = json!({
            "objectId": self.object,
            "functionDeclaration": "function (verb, values) { return hb[verb](this, ...values) }",
            "arguments": [{ "value": verb }, { "value": arguments }],
            "returnByValue": by_value,
            "awaitPromise": true,
        });
        let reply = self.browser.cdp.call(&self.session, "Runtime.callFunctionOn", params).await;
        let is_stale = |name: &Ref| self.browser.label(*name).is_none();
        let mut reply = reply.map_err(|fault| self.name.filter(is_stale).map_or(fault, gone))?;
        match reply.get("exceptionDetails") {
            Some(details) => Err(Fault::browser(&thrown(details))),
            None => Ok(reply.get_mut("result").map(Value::take).unwrap_or_default()),
        }
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        let params = json!({ "objectId": self.object });
        self.browser.cdp.send(&self.session, "Runtime.releaseObject", params);
    }
}

pub(crate) fn gone(name: Ref) -> Fault {
    stale(name, "its element is no longer in the page")
}
