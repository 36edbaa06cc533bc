//! `hb ui`. Its link goes to the person's browser or to their terminal, and never to stdout.

use std::process::Stdio;
use std::time::Duration;

use hb_api::request::PageAction;
use hb_browser::{Fault, Result};
use serde_json::json;
use tokio::process::Command;

use super::terminal;
use crate::client;
use crate::reply::Reply;
use crate::wire::Request;

/// An opener that still runs after this is the browser itself.
const TO_FAIL: Duration = Duration::from_secs(2);

pub(crate) async fn ui(opens_browser: bool, forgets: bool) -> Result<Reply> {
    let (openers, terminal) = (if opens_browser { openers() } else { Vec::new() }, terminal());
    let wants_link = !forgets && (terminal.is_some() || !openers.is_empty());
    let action = match (forgets, wants_link) {
        (true, _) => PageAction::RevokeKeys,
        (false, true) => PageAction::ServeWithLink,
        (false, false) => PageAction::Serve,
    };
    let request = Request::Page { env: std::env::vars_os().collect(), action };
    let page = client::ask(&request).await?.checked()?;
    let done =
        |message: &str| Ok(Reply::ok(json!({ "url": page.text("url"), "message": message })));
    if forgets {
        return done("Every browser is shut out, until `hb ui` lets it in again.");
    }
    for opener in &openers {
        if open(opener, page.text("link")).await {
            return done("It is opening in your browser. If it does not, add --no-open.");
        }
    }
    let Some(terminal) = terminal else {
        return done("A browser gets in only with a link, which this command shows at a terminal.");
    };
    let text =
        format!("Open this link. It works once, within 5 minutes:\n  {}\n", page.text("link"));
    terminal.write(&text).await.map_err(|error| Fault::system("use the terminal", error))?;
    done("A browser that has been let in can come back to this address.")
}

/// The commands of `BROWSER`, and then the desktop's.
fn openers() -> Vec<String> {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let chosen = std::env::var("BROWSER").unwrap_or_default();
    let desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(is_set).then_some("xdg-open");
    chosen.split(':').chain(desktop).filter(|it| !it.trim().is_empty()).map(String::from).collect()
}

async fn open(opener: &str, link: &str) -> bool {
    let mut words = match std::path::Path::new(opener).is_file() {
        true => vec![opener.to_owned()],
        false => opener.split_whitespace().map(|word| word.replace("%s", link)).collect(),
    };
    words.extend((!opener.contains("%s")).then(|| link.into()));
    let Some((program, arguments)) = words.split_first() else { return false };
    close_fds::set_fds_cloexec(3, &[]);
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let Ok(mut child) = command.process_group(0).spawn() else { return false };
    tokio::time::timeout(TO_FAIL, child.wait())
        .await
        .map_or(true, |ended| ended.is_ok_and(|it| it.success()))
}
