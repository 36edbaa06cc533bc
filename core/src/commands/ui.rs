//! `hb ui`. Its link goes to the user's browser or terminal, and never to stdout, which an agent may read.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use hb_api::request::PageAction;
use hb_api::{Render, Result, Text};
use serde::Serialize;
use tokio::process::Command;

use crate::client;
use crate::output::Body;
use crate::prompt::Prompt;

/// An opener that is still running after this time is the browser itself, and so has not failed.
const OPENER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize)]
pub(crate) struct PageReply {
    url: String,
    message: &'static str,
}

impl Render for PageReply {
    fn render(&self, text: &mut Text) {
        text.line(&self.url);
        text.line(self.message);
    }
}

impl Body for PageReply {}

/// Opens the page in the user's browser. If that fails, shows the link at the terminal.
pub(crate) async fn open() -> Result<PageReply> {
    deliver_link(&openers()).await
}

pub(crate) async fn show_link() -> Result<PageReply> {
    deliver_link(&[]).await
}

pub(crate) async fn revoke_browsers() -> Result<PageReply> {
    let url = client::page(PageAction::RevokeKeys).await?.url;
    Ok(PageReply { url, message: "No browser has access now. Run `hb ui` to authorize one again." })
}

async fn deliver_link(openers: &[String]) -> Result<PageReply> {
    let user = Prompt::open();
    let can_deliver = user.is_some() || !openers.is_empty();
    let page =
        client::page(if can_deliver { PageAction::ServeWithLink } else { PageAction::Serve })
            .await?;
    let link = page.link.unwrap_or_default();
    let reply = |message| Ok(PageReply { url: page.url.clone(), message });
    for opener in openers {
        if run_opener(opener, &link).await {
            return reply("It is opening in your browser. If it does not, add --no-open.");
        }
    }
    let Some(user) = user else {
        return reply(
            "A browser needs a link for access, and this command shows it only at a terminal.",
        );
    };
    user.say(&format!("Open this link. It works once, within 5 minutes:\n  {link}\n")).await?;
    reply("A browser that has been authorized can come back to this address.")
}

/// The commands in `BROWSER`, and then the desktop's opener.
fn openers() -> Vec<String> {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let chosen = std::env::var("BROWSER").unwrap_or_default();
    let desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(is_set).then_some("xdg-open");
    let openers = chosen.split(':').chain(desktop);
    openers.filter(|opener| !opener.trim().is_empty()).map(String::from).collect()
}

/// Returns whether the opener has succeeded.
async fn run_opener(opener: &str, link: &str) -> bool {
    let mut words = match Path::new(opener).is_file() {
        true => vec![opener.to_owned()],
        false => opener.split_whitespace().map(|word| word.replace("%s", link)).collect(),
    };
    words.extend((!opener.contains("%s")).then(|| link.into()));
    let Some((program, arguments)) = words.split_first() else { return false };
    close_fds::set_fds_cloexec(3, &[]);
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let Ok(mut child) = command.process_group(0).spawn() else { return false };
    match tokio::time::timeout(OPENER_TIMEOUT, child.wait()).await {
        Ok(ended) => ended.is_ok_and(|status| status.success()),
        Err(_) => true,
    }
}
