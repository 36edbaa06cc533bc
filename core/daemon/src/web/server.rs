//! The daemon's HTTP servers: the card page, and the trace viewers that it opens.

use std::io;
use std::sync::Arc;

use hb_api::daemon::PageAddress;
use hb_api::request::PageAction;
use hb_api::{Fault, Result};
use hb_store::home::Home;
use hb_ui::{PageHandler, PageServer};

use super::traces::TraceServers;

pub(crate) struct CardServer {
    /// On a machine without loopback this is an error, and everything but the page still works.
    page: io::Result<PageServer>,
    pub(crate) traces: TraceServers,
}

impl CardServer {
    pub(crate) fn reserve(home: &Home) -> Self {
        let page = PageServer::reserve(&home.daemon("page.json"));
        Self { page, traces: TraceServers::default() }
    }

    pub(crate) fn port(&self) -> Option<u16> {
        self.page.as_ref().ok().map(PageServer::port)
    }

    pub(crate) fn origin(&self) -> Option<&str> {
        self.page.as_ref().ok().map(PageServer::origin)
    }

    pub(crate) fn has_unused_link(&self) -> bool {
        self.page.as_ref().is_ok_and(PageServer::has_unused_link)
    }

    /// Listens if a browser still has a key from an earlier daemon, so that its page reconnects.
    pub(crate) fn resume(&self, handler: Arc<impl PageHandler>) {
        if let Some(page) = self.page.as_ref().ok().filter(|page| page.has_keys()) {
            // The next `hb ui` reports the error.
            let _ = page.listen(handler);
        }
    }

    /// Carries out `hb ui`.
    pub(crate) fn apply(
        &self,
        action: PageAction,
        handler: Arc<impl PageHandler>,
    ) -> Result<PageAddress> {
        let page = self.page.as_ref().map_err(cannot_serve)?;
        let link = match action {
            PageAction::Serve => page.listen(handler).map(|()| None),
            PageAction::ServeWithLink => {
                page.listen(handler).and_then(|()| page.new_link().map(Some))
            }
            PageAction::RevokeKeys => page.revoke_keys().map(|()| None),
        };
        let link = link.map_err(|error| cannot_serve(&error))?;
        Ok(PageAddress { url: format!("{}/", page.origin()), link })
    }

    pub(crate) async fn close(&self) {
        if let Ok(page) = &self.page {
            page.close().await;
        }
    }
}

fn cannot_serve(error: &io::Error) -> Fault {
    let next = "Check that 127.0.0.1 is up. Then run `hb daemon stop`, which ends its runs, and try again.";
    Fault { next: next.into(), ..Fault::system("serve the card page", error) }
}
