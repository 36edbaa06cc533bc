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
fn yes_to_a_socket_says_that_it_covers_only_the_pages_own_messages() {
    let (agent, tab) = at_page(
        "<script>const socket = new WebSocket(`wss://${location.host}/socket`); \
         socket.onopen = () => ['hello', 'status'].forEach((word) => socket.send(word))</script>\
         <button onclick=\"socket.send('buy')\">Buy</button>",
    );
    let shop = &agent.project.shop;
    tab.ask("page.locator('.withheld summary').click()");
    tab.click("Ask about the next one");
    tab.sees("covers only what the page sends by itself");
    assert_eq!(shop.messages(), []);
    tab.click("Allow for this socket");
    hb_tests::eventually("both messages", || (shop.messages().len() == 2).then_some(()));
    assert_eq!(agent.click("Buy")["status"], "held");
    sees_in(&tab, ".headline", "Clicked Buy");
    assert_eq!(shop.messages(), ["hello".into(), "status".into()]);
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
