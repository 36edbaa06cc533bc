//! The writes that were withheld, and those that a page gave up on.

use super::{at_page, await_writes, sees_in};

#[test]
fn pages_own_writes_are_folded_away_and_the_user_may_ask_about_the_next() {
    let (agent, tab) = at_page(
        "<script>setInterval(() => fetch('/hooks/ping', { method: 'POST', body: 'alive' }), 500)</script>",
    );
    tab.sees("The page's own writes, withheld:");
    tab.lacks("/hooks/ping");
    tab.has_questions(0);
    tab.ask("page.locator('.withheld summary').click()");
    tab.sees("/hooks/ping");
    sees_in(&tab, ".withheld li", "Times:");
    assert_eq!(agent.writes(), [""; 0]);

    tab.click("Ask about the next one");
    tab.sees("The page sends this by itself");
    assert_eq!(agent.writes(), [""; 0]);
    tab.click("Allow once");
    await_writes(&agent, &["POST /hooks/ping alive"]);
}

#[test]
fn card_says_when_the_page_has_given_up_on_a_request() {
    let (agent, tab) = at_page(
        "<script>const waiting = new AbortController()</script>\
         <button onclick=\"fetch('/order', { method: 'POST', body: 'tea', signal: waiting.signal }); \
         fetch('/slow').then((reply) => reply.text()).then(() => waiting.abort())\">Order</button>",
    );
    assert_eq!(agent.click("Order")["status"], "held");
    tab.has_questions(1);
    agent.project.shop.release();
    tab.sees("gave up on these before you answered");
    sees_in(&tab, ".given-up", "/order");
    tab.has_questions(0);
    tab.click("Dismiss");
    tab.lacks("gave up on these");
    tab.ask("page.reload()");
    tab.sees("Agent is operating");
    tab.lacks("gave up on these");
    assert_eq!(agent.writes(), [""; 0]);
}
