//! Finds or starts the interactive run that a browser command is for.

use std::path::Path;
use std::sync::Arc;

use hb_api::browser::{Command, scheme};
use hb_api::daemon::CloseReply;
use hb_api::record::{RunKind, RunState};
use hb_api::request::BrowserRequest;
use hb_api::step::StepReply;
use hb_api::{Code, Fault, Message, Reply, Result, random_hex};
use hb_policy::{Keep, MASK, mask_url};
use hb_run::{Ending, RunHandle, RunSpec};
use hb_store::home::check_name;
use hb_store::project;
use hb_store::records::Records;
use hb_workflows::interactive::Interactive;

use crate::registry::Registry;
use crate::web::protocol::{CARD_PAGE, NewBrowserRun};
use crate::{history, timeout};

/// Runs one command other than `close`. An `open` starts the run if none is open.
pub(crate) async fn execute(registry: &Registry, request: BrowserRequest) -> Result<StepReply> {
    let BrowserRequest { mut command, run: name, timeout, why, folder, through, env } = request;
    check_name(&name, "a run")?;
    let timeout = timeout.map(timeout::from_seconds).transpose()?;
    if let Command::Open { url, .. } = &mut command {
        *url = scheme::typed(url, None)?.into();
    }
    let records = &registry.services().records;
    let policy = project::governing(folder.as_ref(), records)?;
    let policy = policy.as_deref();
    let run = match &command {
        Command::Open { url, .. } => {
            let spec = RunSpec { name: &name, through: &through, env, policy, parent: None };
            registry.find_or_start(
                addressed(&name, policy),
                spec,
                Arc::new(Interactive::new(url)),
            )?
        }
        _ => {
            registry.find(addressed(&name, policy)).ok_or_else(|| no_run(records, &name, policy))?
        }
    };
    Ok(run.steps.perform(command, timeout, why.as_deref(), folder.as_ref()).await)
}

pub(crate) async fn close(
    registry: &Registry,
    request: BrowserRequest,
) -> Result<Reply<CloseReply>> {
    check_name(&request.run, "a run")?;
    request.timeout.map(timeout::from_seconds).transpose()?;
    let records = &registry.services().records;
    let policy = project::governing(request.folder.as_ref(), records)?;
    let Some(run) = registry.find(addressed(&request.run, policy.as_deref())) else {
        return Ok(Reply::ok(CloseReply::NotOpen(Message::new("No such run is open."))));
    };
    if let Some(held) = run.steps.held_by_takeover() {
        return Ok(held.map(|step| CloseReply::Held(step.into())));
    }
    run.lifecycle.end(Ending::Closed).await;
    let status = history::status(records, history::find(records, Some(run.id()), None)?);
    Ok(Reply::ok(CloseReply::Closed(status.into())))
}

/// Opens a URL in a fresh sandbox for the card page. No step of an earlier run is repeated.
pub(crate) async fn open_for_user(registry: &Registry, new: NewBrowserRun) -> Result<RunHandle> {
    let NewBrowserRun { url, mut name, project, by_hand } = new;
    check_name(&name, "a run")?;
    if url.contains(MASK) {
        let message = "The address still has a masked part.";
        return Err(Fault::new(Code::Usage, message, "Put the real value in place of [masked]."));
    }
    if registry.find(|run| run.info.name == name).is_some() {
        name = format!("{name:.50}-{}", random_hex(4));
    }
    let policy = project::in_folder(project.as_deref())?;
    let policy = policy.as_deref();
    let url = String::from(scheme::typed(&url, None)?);
    // The records keep only the origin of what the user opens by hand.
    let recorded_url = if by_hand { mask_url(&url, Keep::Origin) } else { url.clone() };
    let env = registry.services().card_page.env();
    let spec = RunSpec { name: &name, through: CARD_PAGE, env, policy, parent: None };
    let workflow = Arc::new(Interactive::new(&recorded_url));
    let handle = registry.find_or_start(addressed(&name, policy), spec, workflow)?;

    let run = handle.run.clone();
    let open = Command::Open { url, new_tab: false, account: None };
    if by_hand {
        run.takeover.take_over().await?;
        tokio::spawn(async move { run.takeover.navigate(&open).await });
    } else {
        let folder = project.unwrap_or_default();
        tokio::spawn(async move { run.steps.perform(open, None, None, &folder).await });
    }
    Ok(handle)
}

/// Matches the run that takes commands under this id or name.
///
/// A name stands for one run in each project, so no command runs under another project's policy.
fn addressed(id_or_name: &str, policy: Option<&Path>) -> impl Fn(&RunHandle) -> bool {
    move |run| {
        (run.info.name == id_or_name || run.id() == id_or_name)
            && run.info.project.as_ref().map(|project| &*project.file) == policy
            && run.workflow::<Interactive>().is_some()
            && !run.lifecycle.is_ending()
    }
}

/// The error for a command without an open run. It says how the last run of that name ended.
fn no_run(records: &Records, name: &str, policy: Option<&Path>) -> Fault {
    let project = policy.and_then(Path::parent);
    let mut earlier = records.runs.list(Some(name), 100).unwrap_or_default().into_iter();
    let last = earlier.find(|run| run.is_of(project) && run.kind == RunKind::Browse);
    let mut message = format!("No run \"{name}\" is open in this project.");
    let mut next = "Start one with `open`.";
    if let Some(last) = last {
        let summary = last.summary.as_data();
        if last.state == RunState::Unknown {
            message += &format!(" The outcome of the last one is unknown. {summary}");
            next =
                "Start a new run with `open`, and check on the site before you repeat any write.";
        } else {
            message += &format!(" The last one has ended. {summary}");
        }
    }
    Fault::new(Code::NoRun, message, next)
}
