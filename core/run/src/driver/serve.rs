//! Connects to what runs in the sandbox, attributes its writes, and passes the proxy's holds on to the run's approvals.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hb_api::record::Versions;
use hb_api::{Code, Fault, Result};
use hb_browser::{Browser, ConsoleCapture};
use hb_control::{Client, Event, Hold, Kind, Outcome, Unattributed};
use hb_desktop::Desktop;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::time::timeout;

use crate::approvals::PendingHold;
use crate::lifecycle::Stage;
use crate::run::Run;
use crate::supervisor::{Stdio, Supervisor, Workload};

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// Returns when the sandbox has gone.
pub(super) async fn serve(
    run: &Arc<Run>,
    workload: &Workload,
    supervisor: &mut Supervisor,
    Stdio { input, output }: Stdio,
) -> Result<()> {
    match workload {
        Workload::Browser => tokio::select! {
            result = serve_browser(run, Stdio { input, output }) => result,
            () = supervisor.exited() => Ok(()),
        },
        Workload::Desktop => {
            // The desktop ends when its stdin closes, and its files are saved after this returns.
            supervisor.keep_open(input);
            tokio::select! {
                result = serve_desktop(run, output) => result,
                () = supervisor.exited() => Ok(()),
            }
        }
        Workload::Command { .. } => {
            run.sandbox.offer_stdio(Stdio { input, output });
            follow_proxy(run, run.control.connect_when_up().await).await?;
            // The command's last output may still be unread, so the workflow ends the run.
            pending().await
        }
    }
}

async fn serve_browser(run: &Arc<Run>, Stdio { input, output }: Stdio) -> Result<()> {
    let starting = async {
        let console = match run.info.policy().tools().console {
            true => ConsoleCapture::On,
            false => ConsoleCapture::Off,
        };
        let browser = Browser::connect(input, output, console);
        tokio::try_join!(browser, connect_as_attributor(run))
    };
    let started = timeout(START_TIMEOUT, starting).await;
    let ((browser, version), control) =
        started.map_err(|_| too_slow("browser", "Run `hb-supervisor doctor`."))??;
    let versions = Versions { browser: Some(version), ..Versions::default() };
    run.sandbox.announce(Stage::Browser(browser.clone()), versions)?;
    tokio::select! {
        result = follow_proxy(run, control) => result,
        () = run.screencast.record_browser(&browser) => Ok(()),
        () = browser.ended() => Ok(()),
    }
}

async fn serve_desktop(run: &Arc<Run>, output: tokio::process::ChildStdout) -> Result<()> {
    let starting = async {
        let mut line = String::new();
        let _ = BufReader::new(output.take(100)).read_line(&mut line).await;
        if line.trim() != "ready" {
            // The sandbox is about to exit, and its log will say why.
            pending::<()>().await;
        }
        let control = connect_as_attributor(run).await?;
        let session = run.sandbox.desktop_session()?;
        let desktop = Desktop::start(session, run.info.policy().into_owned()).await?;
        Result::Ok((Arc::new(desktop), control))
    };
    let started = timeout(START_TIMEOUT, starting).await;
    let (desktop, control): (Arc<Desktop>, _) = started
        .map_err(|_| too_slow("desktop", "See sandbox.log in the run's folder."))
        .flatten()?;
    run.sandbox.announce(Stage::Desktop(desktop.clone()), Versions::default())?;
    tokio::select! {
        result = follow_proxy(run, control) => result,
        never = run.screencast.record_desktop(&desktop) => never,
    }
}

async fn connect_as_attributor(run: &Run) -> Result<Client> {
    let mut control = run.control.connect_when_up().await;
    control.attribute_writes().await.map_err(|error| Fault::system("reach the proxy", error))?;
    Ok(control)
}

/// Returns when the connection ends. The agent could then not be told of holds, so the run ends too.
async fn follow_proxy(run: &Arc<Run>, mut control: Client) -> Result<()> {
    // Each begins in the order of its event, because equal messages are told apart by their order.
    let mut attributions = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some((write, attribution)) = attributions.next() => {
                let Unattributed { id, .. } = write;
                // The proxy refuses if the write has been withdrawn meanwhile. Any other error ends the events too.
                let _ = control.attribute(&id, &attribution).await;
            }
            event = control.next_event() => match event {
                Ok(Some(Event::Unattributed(write))) => attributions.push(async move {
                    let attribution = run.attributor.attribute(&write).await;
                    (write, attribution)
                }),
                Ok(Some(event)) => pass_on(run, event)?,
                Ok(None) | Err(_) => return Ok(()),
            },
        }
    }
}

fn pass_on(run: &Arc<Run>, event: Event) -> Result<()> {
    match event {
        Event::Hold(hold) if run.login.has_approved(&hold) => {
            tokio::spawn(pass_approval_on(run.clone(), *hold));
        }
        Event::Hold(hold) => show_hold(run, *hold)?,
        Event::Settled { id, outcome } => {
            let is_it = |held: &PendingHold| held.hold.id == id && !held.is_beacon();
            if outcome == Outcome::Sent
                && run.approvals.state().pending().iter().any(is_it)
                && let Some(browser) = run.lifecycle.current_browser()
            {
                browser.causes().forget_changes();
            }
            run.approvals.settle(id, outcome);
        }
        Event::Withheld(withheld) => run.approvals.add_withheld(withheld),
        _ => {}
    }
    Ok(())
}

async fn pass_approval_on(run: Arc<Run>, hold: Hold) -> Result<()> {
    match run.login.approve_at_proxy(&hold.id).await {
        // The proxy refuses an answer only if the hold has ended.
        Ok(()) | Err(hb_control::Error::Refused(_)) => Ok(()),
        Err(_) => show_hold(&run, hold),
    }
}

fn show_hold(run: &Run, hold: Hold) -> Result<()> {
    let may_block_page = hold.group.is_none() && !hold.beacon;
    let awaited = (hold.kind == Kind::Write && may_block_page).then(|| hold.id.clone());
    run.approvals.add_proxy_hold(hold)?;
    let Some(browser) = run.lifecycle.current_browser() else { return Ok(()) };
    if let Some(id) = awaited {
        let (browser, approvals) = (browser.clone(), run.approvals.clone());
        tokio::spawn(async move {
            if browser.causes().is_given_up(&id).await {
                approvals.note_abandoned(id);
            }
        });
    }
    if may_block_page {
        tokio::spawn(async move { browser.tabs().probe_blocked().await });
    }
    Ok(())
}

fn too_slow(what: &str, next: &str) -> Fault {
    Fault::new(Code::Timeout, format!("The {what} did not start in two minutes."), next)
}
