//! The approval queue, titled "Your turn".

use hb_tests::{Agent, Tab};

use super::{ORDER, await_writes, post};
use crate::{assert_has, text};

#[test]
fn write_is_shown_with_its_screenshot_and_sent_only_after_approval() {
    let agent = Agent::at("order", "");
    let tab = Tab::open(&agent);
    tab.sees("Nothing is waiting for you");
    assert_eq!(agent.click("Place the order")["status"], "held");
    tab.has_questions(1);
    let card = tab.ask("page.locator('.question').inner_text()");
    assert_has(text(&card), &["POST", "shop.test", "/order", "27 bytes", "colour", " left"]);
    tab.ask("expect(page.get_by_alt_text('The page at the time of the request')).to_have_js_property('naturalWidth', 1280)");
    assert_eq!(tab.ask("page.title()"), "(1) Your turn · hb");
    tab.click("Deny");
    tab.has_questions(0);
    agent.browser(&["wait"]);
    assert_eq!(agent.writes(), [""; 0]);

    agent.ok(&["open", &agent.url("order")]);
    assert_eq!(agent.click("Place the order")["status"], "held");
    tab.click("Allow once");
    agent.sees("order placed");
    assert_eq!(agent.writes(), [ORDER]);
    let form = ["fetch", "/order", "-H", "Content-Type: application/x-www-form-urlencoded", "-d"];
    agent.held(&[&form[..], &["note=again"]].concat());
    tab.click("Allow for this run");
    await_writes(&agent, &[ORDER, "POST /order note=again"]);
    agent.browser(&["wait"]);
    agent.ok(&[&form[..], &["note=unasked"]].concat());
    for answer in ["You denied it", "You allowed it once", "for the run", "Your earlier approval"] {
        tab.sees_under("Sent", answer);
    }
    let log = super::folder_of(&agent.json(&["op", "status"])).join("audit.jsonl");
    assert_has(&std::fs::read_to_string(log).unwrap(), &["the card page"]);
}

#[test]
fn card_shows_all_that_an_approval_covers_and_offers_only_once_for_an_unparsed_body() {
    let agent = Agent::at("order", "");
    let tab = Tab::open(&agent);
    let send = |kind: &str, body: &str| {
        agent.held(&["fetch", "/order", "-H", &format!("Content-Type: {kind}"), "-d", body]);
        tab.has_questions(1);
        text(&tab.ask("page.locator('.question').inner_text()")).to_owned()
    };
    let deny = || {
        tab.click("Deny");
        tab.has_questions(0);
        agent.fails("refused", &["wait"]);
    };
    let fields: String = (1..150).map(|number| format!("f{number}=1&")).collect();
    let card = send("application/x-www-form-urlencoded", &format!("{fields}_method=DELETE&to=eve"));
    assert_has(&card, &["f1=1", "to=eve", "claims to be: DELETE", "same URL and the same fields"]);
    tab.sees("Scroll for more");
    let to_the_end = "box => box.scrollTo(0, box.scrollHeight)";
    tab.ask(&format!("page.locator('.shrinks > .viewport').evaluate({to_the_end:?})"));
    tab.lacks("Scroll for more");
    deny();
    let card = send("application/json", r#"{"query": "mutation DeleteUser { deleteUser }"}"#);
    assert_has(&card, &["GraphQL: mutation DeleteUser", "Allow for this run"]);
    deny();
    let card = send("application/json", "{ not JSON");
    assert!(card.contains("Allow once") && !card.contains("for this run"), "{card}");
    assert_eq!(agent.writes(), [""; 0]);
}

#[test]
fn markup_in_a_request_stays_text() {
    let agent = Agent::at("order", "");
    let tab = Tab::open(&agent);
    let markup = "<img src=x onerror=alert(1)><b id=planted>Allow</b>";
    post(&agent, "default", &format!("{markup} \u{202e}txt"));
    tab.sees(markup);
    tab.click("Show the whole request");
    tab.sees("Nothing is masked here");
    let shown = tab.ask("page.locator('body').inner_text()");
    assert_eq!(text(&shown).matches(markup).count(), 2);
    assert!(!text(&shown).contains('\u{202e}'), "{shown}");
    assert_eq!(tab.ask("page.locator('#planted, [onerror]').count()"), 0);
}

#[test]
fn click_right_after_a_card_appears_is_ignored() {
    let agent = Agent::at("order", "");
    let tab = Tab::open(&agent);
    tab.sees("Agent is operating");
    tab.script(
        "new MutationObserver((_, self) => { document.querySelector('.answers button').click(); self.disconnect(); })\
         .observe(document.querySelector('.run .questions'), { childList: true })",
    );
    post(&agent, "default", "hasty");
    tab.click("Deny");
    tab.sees("Nothing was sent");
    assert_eq!(agent.writes(), [""; 0]);
}

#[test]
fn notice_first_visits_and_a_script_are_answered_in_japanese_by_keyboard() {
    let agent = Agent::new(&format!("default = 'ask'\nOPEN_SHOP\n{}", Agent::ALL_TOOLS));

    agent.at_terminal(&["policy", "trust"], &["y"]);
    let tab = Tab::blank("ja-JP");
    tab.go(&agent.link());
    let answer = |name: &str| {
        tab.ask(&format!("expect(button({name:?})).to_be_enabled()"));
        let is_there =
            format!("button({name:?}).evaluate('button => button === document.activeElement')");
        assert!((0..40).any(|_| {
            tab.press("Tab");
            tab.ask(&is_there) == true
        }));
        tab.ask(&format!("expect(button({name:?})).to_be_enabled()"));
        tab.press("Enter");
    };
    agent.held(&["open", &agent.url("order")]);
    tab.has_questions(1);
    assert_eq!(tab.ask("page.locator('.question input').count()"), 0);
    answer("同意する");
    tab.sees("shop.test");
    assert_eq!(agent.project.shop.connections(), 0);
    answer("この実行中は許可");
    agent.sees("Teapots");
    agent.held(&["eval", "6 * 7"]);
    tab.sees("6 * 7");
    answer("今回だけ許可");
    assert_has(&agent.browser(&["wait", "--timeout", "30"]).to_string(), &["42"]);
    tab.click("English");
    tab.sees("Nothing is waiting for you");
}

#[test]
fn first_visits_of_one_page_are_one_card_and_bring_a_notification() {
    let open = |name| format!("[[private]]\nsite = '{name}:PORT'\naddresses = ['127.0.0.1']\n");
    let sites = ["a.test", "b.test"];
    let agent = Agent::trusted(&format!(
        "default = 'ask'\nread_only = [SHOP]\nOPEN_SHOP{}",
        sites.map(open).concat()
    ));
    let tab = Tab::open(&agent);
    tab.script(
        "window.notifications = []; document.hasFocus = () => false; \
         window.Notification = class { static permission = 'granted'; close() {} \
         constructor(title, { body }) { notifications.push(`${title} ${body}`); } }; 0",
    );
    let shop = &agent.project.shop;
    agent.browser(&["open", &shop.http(&format!("/store/gallery?{}", shop.plain_port))]);
    tab.sees("Read these 2 sites?");
    tab.has_questions(1);
    assert_has(text(&tab.script("notifications[0]")), &["Your turn", ".test"]);
    tab.click("Allow for this run");
    let pictures = || shop.log().iter().filter(|line| line.contains("/items")).count();
    hb_tests::eventually("both pictures", || (pictures() == 2).then_some(()));
}

#[test]
fn upload_and_socket_message_each_wait_for_their_card() {
    let agent = Agent::at("tricky", Agent::ALL_TOOLS);
    let tab = Tab::open(&agent);
    agent.project.write("note.txt", "two cups");
    agent.held(&["upload", &agent.at_line("Attachment"), "note.txt"]);
    tab.sees("Give these files to the page?");
    assert_has(text(&tab.ask("page.locator('.question').inner_text()")), &["note.txt"]);
    assert!(!agent.snapshot(&[]).contains("two cups"));
    tab.click("Allow once");
    agent.sees("Got note.txt: two cups");

    agent.click("Send a message");
    tab.sees("Send this message?");
    assert_eq!(agent.project.shop.messages(), []);
    tab.lacks("Allow for this socket");
    tab.click("Allow once");
    agent.sees("Heard buy");
    assert_eq!(agent.project.shop.messages(), ["buy".into()]);
}

#[test]
fn whole_request_shows_the_text_of_a_body_that_is_not_all_text() {
    let agent = Agent::at("order", Agent::ALL_TOOLS);
    let tab = Tab::open(&agent);
    let script =
        "fetch('/order', { method: 'POST', body: new Uint8Array([116, 101, 97, 255]) }); 0";
    agent.held(&["eval", script]);
    tab.click("Allow once");
    tab.click("Show the whole request");
    tab.ask(r"expect(page.locator('dialog pre').last).to_have_text('tea\\xff')");
}
