//! What hb reports is what happened: each result is whole and exact, or says how it is not.

mod bodies;
mod numbers;
mod pages;
mod writes;

use hb_tests::Agent;

/// An agent whose tab shows this page, with all tools on.
fn at_page(html: &str) -> Agent {
    let agent = Agent::trusted(&format!("{}\n{}", Agent::POLICY, Agent::ALL_TOOLS));
    agent.project.shop.set_page(html);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    agent
}
