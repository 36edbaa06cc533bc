//! The refs by which an agent names elements. A ref means one node, and is never used for another.

use std::collections::HashMap;

use hb_api::browser::Ref;
use hb_api::{Code, Fault, Result};

use crate::cdp::types::{FrameId, NodeId};

#[derive(Default)]
pub(crate) struct Refs {
    elements: HashMap<Ref, Element>,
    by_node: HashMap<FrameId, HashMap<NodeId, Ref>>,
    last_number: u64,
}

/// What a ref stands for. Any DOM node can have one, whether or not it is in a snapshot.
#[derive(Clone)]
pub(crate) struct Element {
    pub(crate) frame: FrameId,
    pub(crate) node: NodeId,
    /// Its role and name.
    pub(crate) label: String,
}

impl Refs {
    /// The ref that the node already has, or a new one.
    pub(super) fn assign(&mut self, element: Element) -> Ref {
        let nodes = self.by_node.entry(element.frame.clone()).or_default();
        let assigned = *nodes.entry(element.node).or_insert_with(|| {
            self.last_number += 1;
            Ref(self.last_number)
        });
        self.elements.insert(assigned, element);
        assigned
    }

    pub(crate) fn get(&self, target: Ref) -> Result<Element> {
        self.elements.get(&target).cloned().ok_or_else(|| {
            if target.0 <= self.last_number {
                return stale_ref(target, "its page has navigated, closed or been taken over");
            }
            let message = format!("No snapshot of this run has given the ref @{target}.");
            Fault::new(Code::StaleRef, message, "Take a snapshot, and use a ref from it.")
        })
    }

    pub(super) fn forget_frame(&mut self, frame: &FrameId) {
        for forgotten in self.by_node.remove(frame).unwrap_or_default().values() {
            self.elements.remove(forgotten);
        }
    }

    /// Makes every ref stale.
    pub(crate) fn forget_all(&mut self) {
        self.elements.clear();
        self.by_node.clear();
    }
}

pub(crate) fn stale_ref(target: Ref, why: &str) -> Fault {
    let message = format!("The ref @{target} is stale: {why}.");
    Fault::new(Code::StaleRef, message, "Take a new snapshot, and use a ref from it.")
}
