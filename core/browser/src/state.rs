//! What is known of the browser: its tabs, their frames, and the refs that were given out.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use tokio::time::Instant;

use crate::capture::Camera;
use crate::command::{Need, Ref};
use crate::downloads::Download;
use crate::fault::{Code, Fault, Result};
use crate::gate::Gate;
use crate::journal::Journal;
use crate::snapshot::Taken;
use crate::traffic::Traffic;

tokio::task_local! {
    /// A held command goes on in the tab where it began, wherever the agent has turned since.
    pub(crate) static OWN_TAB: Arc<AtomicU32>;
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) tabs: BTreeMap<u32, Tab>,
    pub(crate) current: u32,
    pub(crate) last_tab: u32,
    /// The tabs that were closed for want of room, of which no result has told.
    pub(crate) refused_tabs: usize,
    /// The tab that each session belongs to.
    pub(crate) sessions: HashMap<String, u32>,
    pub(crate) frames: HashMap<String, Frame>,
    pub(crate) traffic: Traffic,
    pub(crate) gate: Gate,
    pub(crate) downloads: Vec<Download>,
    /// Rises with each thing that happens. It orders events, and names documents.
    pub(crate) seq: u64,
    /// The value of `seq` just before the last action.
    pub(crate) last_action: u64,
    pub(crate) has_ended: bool,
    /// Whether the person has the mouse and the keyboard.
    pub(crate) is_operated: bool,
    /// Whether they have had them since the agent last read the page.
    pub(crate) is_unread: bool,
    /// When they last typed, unless that ended with Enter.
    pub(crate) last_typed: Option<std::time::Instant>,
    /// The painted frames that the browser waits to hear of, each with its session.
    pub(crate) painted: Vec<(String, i64)>,
    /// The names of the secret fields that had a value, as a form spells them in a URL.
    pub(crate) secret_names: HashSet<String>,
    refs: HashMap<Ref, Element>,
    last_ref: u64,
}

#[derive(Default)]
pub(crate) struct Tab {
    /// The id of its target, which is that of its main frame too.
    pub(crate) main: String,
    pub(crate) session: String,
    pub(crate) opened: u64,
    /// The first of the tabs that can script each other. A dialog in one may stop them all.
    pub(crate) family: u32,
    pub(crate) dialog: Option<Dialog>,
    pub(crate) has_crashed: bool,
    pub(crate) is_stopped: bool,
    pub(crate) progress: Progress,
    /// The HTTP status of its document.
    pub(crate) status: Option<u64>,
    /// Why its latest navigation failed, and when.
    pub(crate) failure: Option<(u64, Fault)>,
    /// The frame and the node of the file field whose chooser is open.
    pub(crate) chooser: Option<(String, i64)>,
    /// Whether the left button is held, and what the page has given it to drag.
    pub(crate) is_pressed: bool,
    pub(crate) dragged: Option<serde_json::Value>,
    pub(crate) journal: Journal,
    pub(crate) snapshots: Taken,
    pub(crate) camera: Camera,
}

#[derive(Clone, Serialize)]
pub(crate) struct Dialog {
    pub(crate) kind: String,
    pub(crate) message: String,
    /// What a prompt starts with.
    #[serde(skip)]
    pub(crate) suggested: String,
}

/// How far a tab's latest navigation has come.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    pub(crate) phase: Phase,
    /// The `seq` of the latest step.
    pub(crate) since: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The page has asked to navigate, which may come to nothing.
    Asked(Instant),
    Fetching,
    Parsing,
    Loading,
    #[default]
    Idle,
}

#[derive(Default)]
pub(crate) struct Frame {
    pub(crate) tab: u32,
    pub(crate) session: String,
    pub(crate) parent: Option<String>,
    pub(crate) url: String,
    /// The `seq` at which its document came.
    pub(crate) document: u64,
    /// Our own JavaScript context, which the page cannot reach.
    pub(crate) world: Option<i64>,
    pub(crate) refs: HashMap<i64, Ref>,
    /// Fields that were once seen to be secret. A page may turn one into plain text to show it.
    pub(crate) secret_fields: HashMap<i64, Need>,
    /// Whether it had any when it was last read.
    pub(crate) asks_secret: bool,
    /// Whether one of them had a value when the frame was last read. `None` until it is read.
    pub(crate) has_secret: Option<bool>,
    /// Whether its drop-down lists are drawn inside the page.
    pub(crate) draws_lists: bool,
}

/// What a ref stands for.
#[derive(Clone)]
pub(crate) struct Element {
    pub(crate) frame: String,
    pub(crate) node: i64,
    /// Its role and name.
    pub(crate) label: String,
}

impl State {
    pub(crate) fn tick(&mut self) -> u64 {
        self.seq += 1;
        self.seq
    }

    /// The tab of the command that is asking, or outside any command the current one.
    pub(crate) fn own_tab(&self) -> u32 {
        OWN_TAB.try_with(|tab| tab.load(Relaxed)).unwrap_or(self.current)
    }

    /// Makes a tab the current one, and that of the command that is asking.
    pub(crate) fn switch_to(&mut self, number: u32) {
        self.current = number;
        let _ = OWN_TAB.try_with(|tab| tab.store(number, Relaxed));
    }

    pub(crate) fn tab(&mut self) -> Result<&mut Tab> {
        let number = self.own_tab();
        self.tabs.get_mut(&number).ok_or_else(|| {
            Fault::new(Code::WrongTarget, "No tab is open.", "Load a page with `open`.")
        })
    }

    /// Whether a dialog stops the tab of the command that is asking.
    pub(crate) fn is_behind_dialog(&self) -> bool {
        let family = self.tabs.get(&self.own_tab()).map(|tab| tab.family);
        self.tabs.values().any(|tab| tab.dialog.is_some() && Some(tab.family) == family)
    }

    /// That tab if it shows a dialog, or else any that does.
    pub(crate) fn dialog_tab(&mut self) -> Option<(&u32, &mut Tab)> {
        let own = self.own_tab();
        self.tabs.iter_mut().filter(|it| it.1.dialog.is_some()).min_by_key(|it| *it.0 != own)
    }

    pub(crate) fn frame(&mut self, id: &str) -> Result<&mut Frame> {
        self.frames.get_mut(id).ok_or_else(|| Fault::browser("the frame has gone"))
    }

    /// The tab whose main frame this is.
    pub(crate) fn tab_of_main(&mut self, frame: &str) -> Option<&mut Tab> {
        self.tabs.values_mut().find(|tab| tab.main == frame)
    }

    pub(crate) fn advance(&mut self, frame: &str, phase: impl FnOnce(Phase) -> Option<Phase>) {
        let since = self.tick();
        if let Some(tab) = self.tab_of_main(frame)
            && let Some(phase) = phase(tab.progress.phase)
        {
            tab.progress = Progress { phase, since };
        }
    }

    /// The ref of a node: the same as before, or a new one that was never used.
    pub(crate) fn name(&mut self, document: u64, element: Element) -> Option<Ref> {
        let frame = self.frames.get_mut(&element.frame).filter(|it| it.document == document)?;
        let name = *frame.refs.entry(element.node).or_insert_with(|| {
            self.last_ref += 1;
            Ref(self.last_ref)
        });
        self.refs.insert(name, element);
        Some(name)
    }

    pub(crate) fn element(&self, name: Ref) -> Result<Element> {
        self.refs.get(&name).cloned().ok_or_else(|| match name.0 {
            number if number > self.last_ref => Fault::new(
                Code::StaleRef,
                format!("No snapshot of this run has given the ref @{name}."),
                "Take a snapshot, and use a ref from it.",
            ),
            _ => stale(name, "its page has navigated, closed or been the person's"),
        })
    }

    /// Makes every ref stale.
    pub(crate) fn forget_refs(&mut self) {
        self.refs.clear();
        self.frames.values_mut().for_each(|frame| frame.refs.clear());
    }

    /// Forgets a frame, the frames inside it, and their refs.
    pub(crate) fn remove_frame(&mut self, id: &str) -> Option<Frame> {
        let frame = self.frames.remove(id)?;
        for name in frame.refs.values() {
            self.refs.remove(name);
        }
        let inside = self.frames.iter().filter(|(_, frame)| frame.parent.as_deref() == Some(id));
        for child in inside.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.remove_frame(&child);
            self.traffic.forget_frame(&child, None);
        }
        Some(frame)
    }
}

pub(crate) fn stale(name: Ref, why: &str) -> Fault {
    let message = format!("The ref @{name} is stale: {why}.");
    Fault::new(Code::StaleRef, message, "Take a new snapshot, and use a ref from it.")
}
