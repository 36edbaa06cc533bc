//! One run from start to clean-up: a proxy, a sandbox, and the session between them.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_guest::browser::LAUNCHER;
use hb_guest::message::{Exit, Start, WORKSPACE};
use hb_guest::reached::Reached;
use hb_proxy::{Calls, Proxy};
use tokio::task::spawn_blocking;

use crate::cli::{Backend, Run};
use crate::failure::Failure;
use crate::out::Out;
use crate::sandbox::{Plan, Sandbox, Started};
use crate::session::{End, Session};
use crate::shown::{self, Shown};
use crate::signals::Signals;
use crate::sweeper::{Litter, Sweeper};
use crate::{image, terminal, trust};

const SHELL: [&str; 3] = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];

/// How long the work folder is still looked through after a second signal.
const LAST_LOOK: Duration = Duration::from_secs(1);

/// Gives the status to exit with.
pub(crate) async fn run(options: &mut Run) -> Result<u8, Failure> {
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
    let work = options.work.as_ref().map(|(folder, _)| folder.as_path());
    options.proxy.policy.heed_nearby(&[Path::new(".")].into_iter().chain(work).collect::<Vec<_>>());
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
    let sweeper = Sweeper::start()?;
    if let Some(path) = &options.proxy.control {
        sweeper.tell(&Litter::ControlSocket(path.into()));
    }
    // Unless it is dismissed, the sweeper undoes whatever has been done by then.
    let mut plan = tokio::select! {
        plan = Plan::new(options, proxy, &sweeper) => plan?,
        status = end_request(signals, proxy) => return Ok(status),
    };
    let work = options.work.as_ref().map(|(folder, _)| folder.as_path());
    let open = |path| Out::open(path, plan.limits.scratch, proxy.private_paths(), work);
    let out = options.out.as_deref().map(open).transpose()?;
    let mut sandbox = Sandbox::new(options.image.as_deref());
    // It lasts until the last prompt has gone, since that puts back the modes that it found.
    let mut _raw = None;
    let in_session = async {
        let started = tokio::select! {
            started = sandbox.start(&plan, &sweeper) => started?,
            status = end_request(signals, proxy) => return Ok(End::Over(Ok(status), None)),
        };
        // Only now, so that the sandbox inherits the limit that programs expect.
        hb_proxy::cli::raise_file_limit();
        let start = start_message(options, argv, proxy, &plan, &started)?;
        _raw = if options.tty { terminal::Raw::enter()? } else { None };
        plan.limits.time().inspect(|time| sweeper.wake_after(*time));
        let session = Session { plan: &plan, start, proxy, out: out.as_ref() };
        Ok(session.run(started.pipe, calls, signals).await)
    };
    let end = in_session.await.unwrap_or_else(|failure| End::Over(Err(failure), None));
    let is_lost = matches!(end, End::LinkLost { .. });
    let removed = tokio::join!(sandbox.remove(is_lost), proxy.shutdown()).0;
    if let Some(work) = plan.work.take() {
        release(work, signals).await;
    }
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

/// Waits until a signal or the control socket asks for the end, and gives the status for that.
async fn end_request(signals: &mut Signals, proxy: &Proxy) -> u8 {
    tokio::select! {
        status = signals.end() => status,
        () = proxy.stop_requested() => 143,
    }
}

/// Gives the folder back to the host, and names what the host's tools would now run by themselves.
async fn release(work: Shown, signals: &mut Signals) {
    let Ok(Some(before)) = spawn_blocking(|| work.release()).await else { return };
    let impatient = async {
        signals.until_insistent().await;
        tokio::time::sleep(LAST_LOOK).await;
    };
    tokio::select! {
        _ = spawn_blocking(move || before.tell_changes()) => {}
        () = impatient => shown::tell_unchecked("a second signal cut that short"),
    }
}

/// The variables that suit git to the work folder.
fn git_variables(work: &Shown) -> Vec<(OsString, OsString)> {
    // The folder's owner may not be the sandbox's user, and git would then refuse to read it.
    let mut settings = vec![("safe.directory", WORKSPACE)];
    // Or else `git switch` fails for a remote's branch, since it cannot note the upstream.
    settings.extend(work.has_read_only_git_config.then_some(("branch.autoSetupMerge", "false")));
    let mut variables = vec![("GIT_CONFIG_COUNT".into(), settings.len().to_string().into())];
    for (number, (key, value)) in settings.into_iter().enumerate() {
        variables.push((format!("GIT_CONFIG_KEY_{number}").into(), key.into()));
        variables.push((format!("GIT_CONFIG_VALUE_{number}").into(), value.into()));
    }
    variables
}

fn start_message(
    options: &Run,
    argv: Vec<OsString>,
    proxy: &Proxy,
    plan: &Plan,
    started: &Started,
) -> Result<Start, Failure> {
    let kind = options.tty.then(|| std::env::var_os("TERM").unwrap_or_else(|| "xterm".into()));
    let mut env = started.env.clone();
    env.extend(plan.work.iter().flat_map(git_variables));
    env.extend(kind.map(|kind| ("TERM".into(), kind)).into_iter().chain(options.env.clone()));
    Ok(Start {
        argv,
        env,
        work: plan.work.as_ref().map(|work| work.access),
        mounts: plan.work.iter().flat_map(|work| work.expected.clone()).collect(),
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
    // The kernel kills without warning, so nobody saw which files the process had open.
    if exit.has_downloads && options.out.is_some() && reached.memory {
        tracing::error!("if the killed process was writing a download, that one is not whole");
    }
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
