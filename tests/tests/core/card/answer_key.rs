//! In a takeover, F2 allows the user's own write.

use hb_tests::{Agent, Model, Tab};
use serde_json::json;

use super::{at_page, await_writes, post};

/// A login form that tells the shop of each function key that reaches it.
const LOGIN: &str = "<form method=post action=/order><input name=user style='width: 600px; height: 300px'></form>\
    <script>onkeydown = onkeyup = ({ key }) => { if (/^F\\d/.test(key)) fetch('/items?' + key) }</script>";

fn take_over(tab: &Tab) {
    tab.click("Operate by hand");
    tab.sees("Your keys are not recorded");
    tab.ask("click_in_view(100, 100)");
}

#[test]
fn one_key_allows_the_users_login_but_not_when_early_held_or_for_the_agents_write() {
    let (agent, tab) = at_page(LOGIN);
    post(&agent, "default", "by-the-agent");
    take_over(&tab);
    tab.ask("expect(button('Allow once')).to_be_enabled()");
    tab.ask("page.keyboard.down('F2')");
    tab.script(
        "new MutationObserver((_, self) => { self.disconnect(); \
         dispatchEvent(new KeyboardEvent('keydown', { key: 'F2' })); })\
         .observe(document.querySelector('.run .questions'), { childList: true })",
    );
    tab.ask("page.keyboard.type('ada\\n')");
    let keyed = "page.locator('.question [aria-keyshortcuts=F2]')";
    tab.ask(&format!("expect({keyed}).to_be_enabled()"));
    tab.ask(&format!("expect({keyed}).to_have_text('Allow onceF2')"));
    tab.ask(&format!("[in_sight({keyed}), in_sight(page.locator('.live'))]"));
    // A second `down` is the key's auto-repeat.
    tab.ask("[page.keyboard.down('F2'), page.keyboard.up('F2')]");
    tab.press("Shift+F2");
    // This is answered after any call that those keys have made.
    tab.sees_under("Trace", "/page");
    tab.has_questions(2);
    assert_eq!(agent.writes(), [""; 0]);

    tab.ask("click_in_view(100, 100)");
    tab.ask(&format!("expect({keyed}).to_be_enabled()"));
    tab.press("F2");
    await_writes(&agent, &["POST /order user=ada"]);
    tab.ask("expect(page.locator('.input-overlay')).to_be_focused()");
}

#[test]
fn answer_key_never_reaches_the_page() {
    let (agent, tab) = at_page(LOGIN);
    take_over(&tab);
    tab.press("F2");
    tab.press("F4");
    let has_heard = |key: &str| agent.project.shop.log().contains(&format!("GET /items?{key}"));
    hb_tests::eventually("the other key", || has_heard("F4").then_some(()));
    assert!(!has_heard("F2"));
}

#[test]
fn key_works_in_a_desktops_frame_but_the_frames_word_alone_allows_nothing() {
    let agent = Agent::new(Agent::POLICY);
    agent.at_terminal(&["policy", "trust"], &["y"]);
    agent.at_terminal(&["op", "consent", "desktop"], &["y"]);
    let on_focus =
        "<script>document.forms[0].user.onfocus = () => fetch('/items?focused')</script>";
    agent.project.shop.set_page(&format!("<title>Members</title>{LOGIN}{on_focus}"));
    let address = format!("{}\n", agent.project.shop.https("/page"));
    let _model = Model::start(
        &agent,
        json!([
            { "says": [["open_app", { "app": "chromium" }]] },
            { "says": [["key", { "text": "ctrl+l" }]] },
            { "says": [["type", { "text": address }]] },
            { "until": "Members - Chromium" },
            { "says": [["ask_person", { "reason": "login", "note": "Please log in" }]] },
        ]),
    );
    let tab = Tab::open(&agent);
    agent.op("ok", &["desktop", "--detach", "Log in"]);
    tab.click("Take over");
    tab.sees("Your keys are not recorded");
    // Until noVNC has connected and drawn, it drops what is typed.
    let is_drawn = "() => document.querySelector('canvas').getContext('2d').getImageData(400, 320, 1, 1).data[0] > 250";
    tab.ask(&format!("novnc().wait_for_function({is_drawn:?}) and None"));
    tab.ask("click_on_desktop(400, 320)");
    // The click moves the focus into the frame, and on the desktop into the field. A key that overtakes either is lost.
    tab.ask("novnc().wait_for_function('document.hasFocus()') and None");
    let is_focused = || agent.project.shop.log().contains(&"GET /items?focused".into());
    hb_tests::eventually("the field's focus", || is_focused().then_some(()));
    tab.ask("page.keyboard.type('ada\\n', delay=50)");
    tab.ask("expect(page.locator('[aria-keyshortcuts=F2]')).to_be_enabled()");

    tab.ask("novnc().evaluate(\"parent.postMessage({ signal: 'answer-key' }, '*')\")");
    tab.ask("expect(page.locator('#key-catcher')).to_be_focused()");
    tab.press("Enter");
    tab.ask("expect(page.locator('iframe')).to_be_focused()");
    tab.ask("expect(page.locator('[aria-keyshortcuts=F2]')).to_be_enabled()");
    assert_eq!(agent.writes(), [""; 0]);

    tab.ask("page.keyboard.down('F2')");
    tab.ask("expect(page.locator('#key-catcher')).to_be_focused()");
    tab.ask("page.keyboard.up('F2')");
    await_writes(&agent, &["POST /order user=ada"]);
    assert!(!agent.project.shop.log().concat().contains("F2"));
}
