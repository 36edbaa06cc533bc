//! A question says what happened, covers all writes of one action, and offers answers that last.

use hb_tests::{Agent, Tab};

use super::{at_page, await_writes, sees_in};
use crate::{assert_has, text};

/// A script's function that posts a form.
const SEND: &str = "<script>const send = (path, body) => \
    fetch(path, { method: 'POST', body: new URLSearchParams(body) })</script>";

fn sorted_writes(agent: &Agent, count: usize) -> Vec<String> {
    let mut writes = hb_tests::eventually("the writes", || {
        Some(agent.writes()).filter(|all| all.len() >= count)
    });
    writes.sort();
    writes
}

#[test]
fn question_is_headed_by_the_click_and_the_changed_fields_and_sets_others_words_apart() {
    let (agent, tab) = at_page(
        "<title>Opening &lt;b>hours</title><form method=post action=/order>\
         <label>Monday <input name=monday value=closed></label><button>Publish</button></form>",
    );
    agent.ok(&["fill", &agent.at_line("textbox"), "9 to 5"]);
    agent.held(&["click", &agent.at_line("Publish"), "--why", "The user asked for it"]);
    let texts = |selector: &str| tab.ask(&format!("page.locator({selector:?}).all_inner_texts()"));
    tab.has_questions(1);
    assert_eq!(texts(".headline")[0], "Clicked Publish on Opening <b>hours");
    assert_eq!(texts(".headline q bdi"), serde_json::json!(["Publish", "Opening <b>hours"]));
    assert_eq!(texts(".changed-fields bdi"), serde_json::json!(["Monday", "closed", "9 to 5"]));
    assert_has(text(&texts(".why")[0]), &["The agent's own word", "The user asked for it"]);
    assert_has(text(&texts(".destination")[0]), &["POST", "shop.test", "/order", "13 bytes"]);
    tab.click("日本語");
    sees_in(&tab, ".headline", "Opening <b>hoursでPublishをクリックしました");
    assert_eq!(agent.writes(), [""; 0]);
}

#[test]
fn writes_of_one_click_are_one_card_and_are_answered_together_or_singly() {
    let (agent, tab) = at_page(&format!(
        "{SEND}<button onclick=\"navigator.sendBeacon('/hooks/log', 'clicked'); \
         send('/order', 'item=1'); send('/hooks/mail', 'to=eve')\">Order</button>"
    ));
    let click = || {
        assert_eq!(agent.click("Order")["status"], "held");
        tab.sees("Send these 3 requests?");
        tab.has_questions(1);
    };
    click();
    let shown = tab.ask("page.locator('.write').all_text_contents()");
    assert_has(&shown.to_string(), &["/order", "item=1", "/hooks/mail", "to=eve", "6 bytes"]);
    assert_has(text(&shown[2]), &["/hooks/log", "clicked"]);
    tab.click("Deny");
    tab.has_questions(0);
    agent.browser(&["wait"]);
    assert_eq!(agent.writes(), [""; 0]);

    tab.ask("page.mouse.move(0, 0)");
    click();
    tab.ask("page.locator('.write', has_text='to=eve').get_by_text('Deny this one').click()");
    tab.sees("Send these 2 requests?");
    tab.click("Allow once");
    tab.has_questions(0);
    assert_eq!(sorted_writes(&agent, 2), ["POST /hooks/log clicked", "POST /order item=1"]);
}

#[test]
fn write_that_follows_the_reply_to_an_approved_one_is_marked_as_a_further_request() {
    let (agent, tab) = at_page(&format!(
        "{SEND}<button onclick=\"send('/order', 'item=1').then(() => send('/hooks/next', 'a=1'))\">Order</button>"
    ));
    agent.click("Order");
    tab.sees("item=1");
    tab.lacks("a further request");
    tab.click("Allow once");
    tab.sees("/hooks/next");
    tab.sees("a further request");
    assert_eq!(agent.writes(), ["POST /order item=1"]);
}

#[test]
fn write_that_joins_a_card_under_the_pointer_is_not_covered_by_its_buttons() {
    let (agent, tab) =
        at_page(&format!("{SEND}<button onclick=\"send('/order', 'item=1')\">Order</button>"));
    // To time the second write exactly, the test adds it to the feed's last overview.
    tab.ask("page.add_init_script('window.WebSocket = class extends WebSocket { \
        constructor(url) { super(url); window.feed = this; \
        this.addEventListener(\"message\", ({ data }) => { if (data.includes(\"queue\")) window.last = data; }); } }')");
    tab.ask("page.reload()");
    agent.click("Order");
    tab.ask("expect(button('Allow once')).to_be_enabled()");
    tab.ask("expect(page.locator('.screenshot img')).to_have_js_property('naturalWidth', 1280)");
    tab.ask("point_at(button('Allow once'))");
    tab.script(
        "const overview = JSON.parse(last), [card] = overview.queue; \
         card.ids.push('late'); card.writes.push({ ...card.writes[0], id: 'late' }); \
         feed.onmessage({ data: JSON.stringify(overview) }); \
         const { fetch } = window; window.answered = []; \
         window.fetch = (path, init) => (answered.push(...JSON.parse(init.body || '{}').ids || []), fetch(path, init)); \
         window.status_ = document.querySelector('.question .status').textContent; \
         document.querySelector('.answers .primary').click()",
    );
    assert_has(text(&tab.script("status_")), &["Move the pointer off"]);
    await_writes(&agent, &["POST /order item=1"]);
    assert_eq!(tab.script("answered.length === 1 && answered[0] !== 'late'"), true);
}

/// Opens the dialog of a lasting answer, checks that it shows the hold's own pattern, and confirms it.
fn answer_for_good(agent: &Agent, tab: &Tab, answer: &str, field: &str) {
    let pattern = agent.json(&["op", "holds"])["holds"][0][field].clone();
    let before = agent.writes();
    tab.click(answer);
    assert_eq!(tab.ask("page.locator('dialog .pattern').inner_text()"), pattern);
    tab.click("Cancel");
    assert_eq!(agent.json(&["op", "holds"])["holds"][0][field], pattern);
    assert_eq!(agent.writes(), before);
    tab.click(answer);
    tab.sees("You can take it back");
    tab.click(answer);
    tab.has_questions(0);
    agent.browser(&["wait"]);
}

#[test]
fn lasting_answers_show_their_pattern_first_and_hold_in_the_next_run_until_forgotten() {
    let (agent, tab) = at_page(&format!(
        "{SEND}<button onclick=\"send('/order', 'action=search')\">Search</button>\
         <button onclick=\"send('/order', 'action=delete')\">Delete</button>\
         <button onclick=\"send('/hooks/track', 'a=1').then((reply) => out.append('Got ' + reply.status))\">\
         Track</button><p id=out>"
    ));
    let search = "POST /order action=search";
    assert_eq!(agent.click("Search")["status"], "held");
    answer_for_good(&agent, &tab, "This only reads", "read_pattern");
    await_writes(&agent, &[search]);
    assert_eq!(agent.click("Track")["status"], "held");
    answer_for_good(&agent, &tab, "Always refuse this", "refusal_pattern");
    let start_again = || {
        agent.ok(&["close"]);
        agent.ok(&["open", &agent.project.shop.https("/page")]);
    };

    start_again();
    assert_eq!(agent.click("Search")["status"], "ok");
    assert_ne!(agent.click("Track")["status"], "held");
    agent.sees("Got 403");
    assert_eq!(agent.click("Delete")["status"], "held");
    await_writes(&agent, &[search, search]);

    tab.click("Settings");
    tab.sees("You always refuse it");
    tab.ask("page.get_by_role('row').filter(has_text='only reads').get_by_role('button').click()");
    tab.lacks("You said that it only reads");
    start_again();
    assert_eq!(agent.click("Search")["status"], "held");
    assert_eq!(agent.writes(), [search, search]);
}
