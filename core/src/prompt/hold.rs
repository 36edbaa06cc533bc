//! What the user reads about each kind of hold.

use hb_api::record::HoldKind;
use hb_api::step::{HoldView, ListedHold};
use hb_api::{Feature, clip};
use hb_policy::inert;
use hb_prompt::Terminal;
use hb_store::accounts::Accounts;
use hb_store::home::Home;
use url::{Position, Url};

use super::{Question, adapter_review};

/// A preview of more rows than this may have scrolled out of view.
const VISIBLE_ROWS: usize = 15;

/// How a hold is put before the user.
pub(crate) enum HoldPrompt {
    /// A request that the run's proxy holds. The proxy's own prompt asks about it.
    Proxy,
    Notice(Feature),
    /// A terminal cannot show the page, so the question is whether to open the card page.
    Handover(Question),
    /// One of hb's own questions, which the daemon takes the answer to.
    Approval(Question),
}

impl HoldPrompt {
    pub(crate) fn of(hold: &HoldView, home: &Home, terminal: &Terminal) -> Self {
        let preview = hold.preview.as_data();
        let plain = |title: &str, question: &str| {
            Question::new(format!("hb: {title}\n{}", terminal.quote(preview)), question)
        };
        let on_page =
            |title, question, preview: &str| on_page(hold, title, question, preview, terminal);
        Self::Approval(match (hold.kind, &hold.adapter.review) {
            (HoldKind::Notice, _) => return Self::Notice(hold.feature.unwrap_or(Feature::Browse)),
            (HoldKind::Handover, _) => {
                let reason = hold.reason.map(|reason| reason.to_string()).unwrap_or_default();
                return Self::Handover(plain(
                    &format!("an agent asks you to take over ({reason})"),
                    "Open the card page for that? With n, the agent continues alone.",
                ));
            }
            (HoldKind::Adapter, Some(review)) => adapter_review(review, terminal),
            (HoldKind::Instruction, _) => plain(
                "the model reports an instruction that is not yours",
                "Let it continue with your task? With n, the run stops.",
            ),
            (HoldKind::Limit, _) => plain(
                "the run has reached a limit",
                "Raise it for this run? With n, the run stops.",
            ),
            (HoldKind::Repair, _) => {
                plain("the model proposes a repair for a routine", "Save it as the next version?")
            }
            (HoldKind::Javascript, _) => {
                on_page("an agent wants to run a script in", "Run this script", preview)
            }
            (HoldKind::Upload, _) => {
                on_page("an agent wants to give files to", "Give these files to the page", preview)
            }
            (HoldKind::Account, _) => on_page(
                "an agent wants this account, and its sites, for",
                "Hand it over for this run,",
                &account_with_sites(preview, home),
            ),
            _ if hold.with_login => other_site_with_login(hold, terminal),
            _ => return Self::Proxy,
        })
    }

    /// The lines above the question, which say where the hold comes from.
    pub(crate) fn heading(
        ListedHold { hold, screenshot, .. }: &ListedHold,
        run_name: &str,
    ) -> String {
        let mut heading = format!("\nIn the run \"{run_name}\" ({}):\n", hold.run);
        if let Some(adapter) = &hold.adapter.adapter {
            heading += &format!("It runs the adapter {adapter}.\n");
        }
        if let Some(Some(path)) = screenshot {
            heading += &format!("A screenshot of its page: {}\n", clip(path, 4096));
        }
        if let Some(grant) = &hold.adapter.grant {
            let command = clip(&grant.command, 4096);
            heading += &format!("To allow this adapter the same from now on: {command}\n");
        }
        heading
    }
}

/// A question about giving something to the current page. It names the page's site.
fn on_page(
    hold: &HoldView,
    title: &str,
    question: &str,
    preview: &str,
    terminal: &Terminal,
) -> Question {
    let url = hold.url.as_data();
    let quoted = terminal.quote(preview);
    let parsed = Url::parse(url).ok().filter(Url::has_host);
    let site =
        parsed.as_ref().map_or(&**url, |url| &url[Position::BeforeHost..Position::AfterPort]);
    let reminder = match quoted.lines().count() {
        rows if rows > VISIBLE_ROWS => format!("Review all {rows} lines above. "),
        _ => String::new(),
    };
    Question::new(
        format!("hb: {title}\n  {}\n{quoted}", clip(url, 300)),
        format!("{reminder}{question} on {}?", inert(site)),
    )
}

/// Agents can read the list of holds, so a hold has only the account's name. Its sites are read here.
fn account_with_sites(name: &str, home: &Home) -> String {
    let account = Accounts::new(home, Vec::new()).read(name);
    let sites = account.into_iter().flat_map(|account| account.sites);
    std::iter::once(name.to_owned()).chain(sites).collect::<Vec<_>>().join("\n")
}

/// Nothing is cut or masked here, because any part may carry what the agent has read.
fn other_site_with_login(hold: &HoldView, terminal: &Terminal) -> Question {
    let (action, request, consequence) = match hold.method.as_data().as_str() {
        "" => ("type this on", String::new(), ""),
        method => (
            "send this to",
            format!("{method} {}\n", hold.url.as_data()),
            " Approving also lets this run's pages load from that site.",
        ),
    };
    let quoted = terminal.quote((request + hold.preview.as_data()).trim_end());
    let site = hold.site.as_ref().map(|site| inert(site.as_data())).unwrap_or_default();
    Question::new(
        format!(
            "hb: this run has a login, and an agent wants to {action} another site\n{quoted}It may carry what the agent has read.{consequence}\n"
        ),
        format!("Allow it once, for {site}?"),
    )
}
