//! Stored data holds no secret, a logged-in run sends nothing to other sites unasked, and a deleted policy is noticed.

mod logins;
mod policies;
mod stored;

use hb_tests::{Agent, Tab};

const HOLDS: [&str; 2] = ["op", "holds"];

/// Opens the card page, and takes the agent's run over there.
fn take_over(agent: &Agent) -> Tab {
    let tab = Tab::open(agent);
    tab.click("Operate by hand");
    tab.sees("Your keys are not recorded");
    tab
}

fn give_back(agent: &Agent, tab: &Tab) {
    tab.click("Give back");
    agent.awaits("running");
}

#[track_caller]
fn await_request(agent: &Agent, line: &str) {
    let has_arrived = || agent.project.shop.log().iter().any(|logged| logged == line);
    hb_tests::eventually(line, || has_arrived().then_some(()));
}
