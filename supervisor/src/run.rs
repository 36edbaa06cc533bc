//! One run from start to clean-up: a proxy, a sandbox, and the session between them.

use std::ffi::OsString;
use std::sync::Arc;

use hb_guest::browser::LAUNCHER;
use hb_guest::message::{Exit, Start};
use hb_guest::reached::Reached;
use hb_proxy::{Calls, Proxy};

use crate::cli::{Backend, Run};
use crate::failure::Failure;
use crate::out::Out;
use crate::sandbox::{Plan, Sandbox, Started};
use crate::session::{End, Session};
use crate::signals::Signals;
use crate::sweeper::Sweeper;
use crate::{image, terminal, trust};

const SHELL: [&str; 3] = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];

/// Gives the status to exit with.
pub(crate) async fn run(options: &Run) -> Result<u8, Failure> {
    match (options.backend, &options.image) {
        (Some(Backend::Docker), None) => {
            return Err(Failure::new("--backend docker needs an image", "name one with --image"));
        }
        (Some(Backend::Bubblewrap), Some(_)) => {
            let cause = "bubblewrap runs this host's programs, and cannot use an image";
            return Err(Failure::new(cause, "leave out --image or --backend"));
        }
        _ => {}
    }
    let argv = match options.command.as_slice() {
        [] if options.tty => SHELL.map(OsString::from).into(),
        [] if options.image.as_deref() == Some(image::BROWSER) => vec![LAUNCHER.into()],
        [] => {
            return Err(Failure::new(
                "there is no command to run",
                "end with `-- COMMAND`, or give --tty for a shell",
            ));
        }
        command => command.to_vec(),
    };
    let mut signals = Signals::watch()?;
    let (proxy, calls) = Proxy::start_for_sandbox(&options.proxy)?;
    let proxy = Arc::new(proxy);
    let result = in_sandbox(options, argv, &proxy, calls, &mut signals).await;
    proxy.shutdown().await;
    result
}

async fn in_sandbox(
    options: &Run,
    argv: Vec<OsString>,
    proxy: &Arc<Proxy>,
    calls: Calls,
    signals: &mut Signals,
) -> Result<u8, Failure> {
    let plan = Plan::new(options, proxy)?;
    let work = options.work.as_ref().map(|(folder, _)| folder.as_path());
    let open = |path| Out::open(path, plan.limits.scratch, proxy.private_paths(), work);
    let out = options.out.as_deref().map(open).transpose()?;
    let (sweeper, mut sandbox) = (Sweeper::start()?, Sandbox::new(options.image.as_deref()));
    // It lasts until the last prompt has gone, since that puts back the modes that it found.
    let mut _raw = None;
    let in_session = async {
        let started = tokio::select! {
            started = sandbox.start(&plan, &sweeper) => started?,
            status = signals.end() => return Ok(End::Over(Ok(status), None)),
        };
        // Only now, so that the sandbox inherits the limit that programs expect.
        hb_proxy::cli::raise_file_limit();
        let start = start_message(options, argv, proxy, &started)?;
        _raw = if options.tty { terminal::Raw::enter()? } else { None };
        let session = Session { plan: &plan, start, proxy, out: out.as_ref() };
        Ok(session.run(started.pipe, calls, signals).await)
    };
    let end = in_session.await.unwrap_or_else(|failure| End::Over(Err(failure), None));
    let is_lost = matches!(end, End::LinkLost { .. });
    let removed = tokio::join!(sandbox.remove(is_lost), proxy.shutdown()).0;
    sweeper.dismiss().await;
    match end {
        End::Over(result, exit) => {
            account_for(exit, removed.reached, matches!(result, Ok(137)), options);
            result
        }
        End::LinkLost { .. } if removed.reached.memory => {
            options.limits.tell(&removed.reached, true);
            Ok(137)
        }
        End::LinkLost { started } => Err(removed.explain(started)),
    }
}

fn start_message(
    options: &Run,
    argv: Vec<OsString>,
    proxy: &Proxy,
    started: &Started,
) -> Result<Start, Failure> {
    let kind = options.tty.then(|| std::env::var_os("TERM").unwrap_or_else(|| "xterm".into()));
    let mut env = started.env.clone();
    env.extend(kind.map(|kind| ("TERM".into(), kind)).into_iter().chain(options.env.clone()));
    Ok(Start {
        argv,
        env,
        work: options.work.as_ref().map(|(_, access)| *access),
        terminal: options.tty.then(terminal::size),
        trust: trust::of(proxy)?,
        direct_ports: proxy.loopback_ports(),
        own_limits: started.own_limits,
        needs_downloads: options.out.is_some(),
    })
}

/// Says what the status alone does not.
fn account_for(exit: Option<Exit>, mut reached: Reached, was_killed: bool, options: &Run) {
    if let Some(seen) = exit.as_ref().map(|exit| &exit.reached) {
        reached.memory |= seen.memory;
        reached.pids |= seen.pids;
        reached.scratch.clone_from(&seen.scratch);
    }
    options.limits.tell(&reached, was_killed);
    let Some(exit) = exit else { return };
    if exit.has_downloads && options.out.is_none() {
        tracing::warn!("what was left in /downloads is gone. To keep it, give --out DIR");
    }
    if !exit.had_low_ports && exit.status != 0 {
        tracing::warn!(
            "on this machine, a program that ignores the proxy variables finds no network. \
             `hb-supervisor doctor` says why"
        );
    }
}
