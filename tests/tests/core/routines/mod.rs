//! Routines, their code and their schedules.

mod playwright;
mod replay;
mod schedules;

use hb_tests::Agent;

pub(crate) const WRITABLE: &str = "writable = [SHOP]\nread_only = [\"localhost:TLS\"]\nOPEN_SHOP";

pub(crate) const FORM: &str = "<h1>Tea: 'a' `b` ${c}</h1><form method=post action=/order><input name=who aria-label=Who><button>Order</button></form>";

/// An agent that has ordered on `form`, and saved that as "tea".
pub(crate) fn with_routine(form: &str) -> Agent {
    let agent = Agent::trusted(WRITABLE);
    agent.project.shop.set_page(form);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    agent.ok(&["fill", &agent.at_line("Who"), "Ada"]);
    agent.click("\"Order\"");
    agent.ok(&["close"]);
    agent.op("ok", &["routine", "save", "default", "tea"]);
    agent
}
