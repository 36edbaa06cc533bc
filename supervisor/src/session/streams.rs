//! The link's other streams: the workload's connections to the proxy, and the `exec` and `connect`
//! calls of the control socket.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hb_guest::link::{Inbound, Link, Purpose, Stream};
use hb_guest::message::{self, MAX_REPORT_BYTES, Report, StartError};
use hb_policy::inert;
use hb_proxy::{Calls, Inside, Proxy};
use tokio::time::timeout;

const OPEN_TIMEOUT: Duration = Duration::from_secs(30);

/// Passes each connection that the guest opens to the proxy, until the link ends.
pub(crate) async fn serve_connections(mut inbound: Inbound, proxy: Arc<Proxy>) {
    while let Some((purpose, stream)) = inbound.recv().await {
        match purpose {
            Purpose::Direct(port) => proxy.serve_direct(stream, port),
            _ => proxy.serve(stream),
        }
    }
}

pub(crate) async fn serve_calls(mut calls: Calls, link: Link) {
    while let Some((inside, caller)) = calls.recv().await {
        let link = link.clone();
        tokio::spawn(async move {
            caller.answer(match timeout(OPEN_TIMEOUT, open(&link, inside)).await {
                Ok(Ok(Ok(stream))) => Ok(stream),
                Ok(Ok(Err(StartError { cause, help, .. }))) => {
                    Err(inert(&format!("{cause}; {help}")))
                }
                Ok(Err(_)) => Err("the sandbox has ended".into()),
                Err(_) => Err("the sandbox does not answer, or has too many streams open".into()),
            });
        });
    }
}

async fn open(link: &Link, inside: Inside) -> io::Result<Result<Stream, StartError>> {
    let mut stream = match inside {
        Inside::Port(port) => link.open(Purpose::Connect(port)).await?,
        Inside::Process(argv) => {
            let mut stream = link.open(Purpose::Exec).await?;
            let argv: Vec<_> = argv.into_iter().map(OsString::from).collect();
            message::send(&mut stream, &argv).await.map(|()| stream)?
        }
    };
    match message::receive(&mut stream, MAX_REPORT_BYTES).await? {
        Report::Started => Ok(Ok(stream)),
        Report::Failed(error) => Ok(Err(error)),
        Report::Exited(_) => Err(io::ErrorKind::InvalidData.into()),
    }
}
