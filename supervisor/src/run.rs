//! One run from start to clean-up: a proxy, a sandbox, and the session between them.

use std::sync::Arc;

use hb_guest::message::Start;
use hb_proxy::Proxy;

use crate::cli::{Backend, Run};
use crate::failure::Failure;
use crate::sandbox::{Plan, Sandbox};
use crate::session::{self, End};
use crate::signals::Signals;

/// Gives the status to exit with.
pub(crate) async fn run(options: &Run) -> Result<u8, Failure> {
    let image = match (options.backend, options.image.as_deref()) {
        (Some(Backend::Docker), None) => {
            return Err(Failure::new("--backend docker needs an image", "name one with --image"));
        }
        (Some(Backend::Bubblewrap), Some(_)) => {
            let cause = "bubblewrap runs this host's programs, and cannot use an image";
            return Err(Failure::new(cause, "leave out --image or --backend"));
        }
        (_, image) => image,
    };
    let mut signals = Signals::watch().map_err(|error| {
        Failure::new(format!("cannot watch signals: {error}"), "raise `ulimit -n`")
    })?;
    let proxy = Arc::new(Proxy::start(&options.proxy)?);
    let result = in_sandbox(options, image, &proxy, &mut signals).await;
    proxy.shutdown().await;
    result
}

async fn in_sandbox(
    options: &Run,
    image: Option<&str>,
    proxy: &Arc<Proxy>,
    signals: &mut Signals,
) -> Result<u8, Failure> {
    let plan = Plan::new(proxy, options.work.as_deref())?;
    let mut sandbox = Sandbox::new(image);
    let started = tokio::select! {
        started = sandbox.start(&plan) => started.map(Ok),
        signal = signals.next() => Ok(Err(End::signalled(signal))),
    };
    let end = match started {
        Ok(Ok(pipe)) => {
            // Only now, so that the sandbox inherits the limit that programs expect.
            hb_proxy::cli::raise_file_limit();
            session::run(pipe, &start_message(options, proxy), proxy, signals, options.timeout)
                .await
        }
        Ok(Err(end)) => end,
        Err(failure) => End::Failed(failure),
    };
    let removed = tokio::join!(sandbox.remove(), proxy.shutdown()).0;
    match end {
        End::Status(status) => Ok(status),
        End::Failed(failure) => Err(failure),
        End::LinkLost { started } => Err(removed.explain(started)),
    }
}

fn start_message(options: &Run, proxy: &Proxy) -> Start {
    let mut words = options.command.iter().cloned();
    Start {
        program: words.next().unwrap_or_default(),
        arguments: words.collect(),
        env: options.env.clone(),
        has_workspace: options.work.is_some(),
        ca_pem: proxy.ca_pem().to_owned(),
        ca_spki: proxy.ca_spki(),
        direct_ports: proxy.loopback_ports(),
    }
}
