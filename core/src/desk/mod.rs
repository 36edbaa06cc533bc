//! The daemon's side of the card page.

mod again;
mod calls;
mod feed;
mod overview;
mod projects;
mod report;
mod share;
mod traces;
mod vnc;

use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use hb_browser::{Code, Fault, Result};
use hb_ui::{Desk, Site, Viewer};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::accounts::Accounts;
use crate::daemon::Daemon;
use crate::home::Home;
use crate::reply::Reply;
use crate::wire::Environment;
use crate::{lock, show};

pub(crate) struct Page {
    /// A machine with no loopback has no page, and all else works.
    site: std::io::Result<Arc<Site>>,
    /// The browser tabs that show it.
    viewers: AtomicUsize,
    /// That of the latest `hb ui`, which leads to the person's key store and a policy's secrets.
    env: Mutex<Environment>,
    /// Those of the latest traces that were opened.
    trace_viewers: Mutex<Vec<Viewer>>,
}

impl Page {
    pub(crate) fn reserve(home: &Home) -> Self {
        let env = Mutex::new(std::env::vars_os().collect());
        Self {
            site: Site::reserve(&home.daemon("page.json")),
            viewers: 0.into(),
            env,
            trace_viewers: Mutex::default(),
        }
    }

    pub(crate) fn port(&self) -> Option<u16> {
        self.site.as_ref().ok().map(|site| site.port())
    }

    fn origin(&self) -> Option<String> {
        self.site.as_ref().ok().map(|site| site.origin())
    }

    pub(crate) fn is_open(&self) -> bool {
        self.viewers.load(Relaxed) > 0
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.is_open() || self.site.as_ref().is_ok_and(|site| site.expects_visitor())
    }

    pub(crate) async fn close(&self) {
        if let Ok(site) = &self.site {
            site.close().await;
        }
    }

    pub(crate) fn env(&self) -> Environment {
        lock(&self.env).clone()
    }
}

impl Daemon {
    /// Listens again for a page that an earlier daemon served.
    pub(crate) fn resume_page(self: &Arc<Self>) {
        if let Some(site) = self.page.site.as_ref().ok().filter(|site| site.has_keys()) {
            // `hb ui` says what is wrong.
            let _ = site.open(self.clone());
        }
    }

    pub(crate) fn open_page(
        self: &Arc<Self>,
        env: Environment,
        wants_link: bool,
        forgets: bool,
    ) -> Result<Value> {
        let failed = |error: &std::io::Error| {
            Fault {
            next: "Check that 127.0.0.1 is up. Then run `hb daemon stop`, which ends its runs, and try again.".into(),
            ..Fault::system("serve the card page", error)
        }
        };
        let site = self.page.site.as_ref().map_err(failed)?;
        let opening = || {
            if forgets { site.forget() } else { site.open(self.clone()) }?;
            wants_link.then(|| site.link()).transpose()
        };
        let link = opening().map_err(|error| failed(&error))?;
        if wants_link {
            *lock(&self.page.env) = env;
        }
        Ok(json!({ "url": site.origin() + "/", "link": link }))
    }

    pub(crate) fn accounts(&self) -> Accounts {
        Accounts::new(&self.home, self.page.env())
    }
}

impl Desk for Daemon {
    async fn call(self: Arc<Self>, call: &[u8]) -> Value {
        let result = match serde_json::from_slice(call) {
            Ok(call) => self.carry_out(call).await,
            Err(error) => Err(Fault::new(
                Code::Usage,
                format!("The call is wrong: {error}."),
                "Reload the page.",
            )),
        };
        let mut reply = Reply::from(result).json().clone();
        make_inert(&mut reply);
        reply
    }

    fn file(&self, run: &str, path: &str) -> Option<PathBuf> {
        self.records.file(run, path).ok()?
    }

    async fn attend(self: Arc<Self>, heard: mpsc::Receiver<String>, said: mpsc::Sender<String>) {
        self.feed(heard, said).await;
    }
}

/// Spells out direction marks and invisible characters, which could make one text look like another.
fn make_inert(value: &mut Value) {
    match value {
        Value::Array(values) => values.iter_mut().for_each(make_inert),
        Value::Object(fields) => fields.values_mut().for_each(make_inert),
        Value::String(text) if text.bytes().any(|byte| !(b' '..=b'~').contains(&byte)) => {
            *text = show::lines(text)
        }
        _ => {}
    }
}
