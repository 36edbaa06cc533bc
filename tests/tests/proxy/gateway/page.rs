//! The page that a hold's link opens, in a real browser of a phone's size.

use hb_tests::{Project, Tab};
use serde_json::json;

use super::{PASSWORD, no, path_of, project, start};
use crate::{Proxy, UNLISTED};

const MARKUP: &str = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script></pre><b id=injected>";

fn on_phone(locale: &str) -> Tab {
    let tab = Tab::blank(locale);
    tab.ask("page.set_viewport_size(dict(width=360, height=640))");
    tab
}

fn link(proxy: &Proxy) -> String {
    format!("{}/holds{}", proxy.approvals_url(), path_of(&proxy.holds(1)[0], ""))
}

fn log_in(tab: &Tab, approver: &str) {
    tab.ask(&format!("page.locator('input').fill('{approver}-{PASSWORD} ')"));
    tab.press("Enter");
}

#[test]
fn link_shows_a_held_body_as_text_and_only_the_button_sends_it() {
    let project = project(Project::READ_ONLY);
    let proxy = start(&project, &[]);
    let url = project.shop.https(&format!("/order/{}", "long-".repeat(100)));
    let body = format!("{MARKUP}\u{202e}\n{}", "more words\n".repeat(100));
    let mut write = proxy.tunnel_as("ci", &url);
    write.request("POST", &url, &format!("Content-Type: text/html\r\nX-Note: {MARKUP}\r\n"), &body);
    let tab = on_phone("en-GB");
    tab.go(&link(&proxy));
    tab.sees("Your approver's token");
    tab.lacks("shop.test");
    log_in(&tab, "eve");
    tab.sees("does not know that token");
    log_in(&tab, "bob");
    tab.sees("Send this?");
    tab.sees("From the client ci");
    tab.sees(MARKUP);
    for part in ["button('Allow once')", "button('Deny')", "page.locator('.destination strong')"] {
        tab.ask(&format!("in_sight({part})"));
    }
    assert_eq!(tab.script("document.documentElement.scrollWidth"), 360);
    if let Some(folder) = std::env::var_os("HB_SCREENSHOTS") {
        tab.ask(&format!("len(page.screenshot(path='{}/approval.png'))", folder.display()));
    }
    tab.click("Show the whole request");
    tab.sees(&format!("x-note: {MARKUP}"));
    tab.sees("<b id=injected>\\u{202e}");
    assert_eq!(
        tab.script(
            "[document.title, document.querySelectorAll('#injected, main img, dialog img').length]"
        ),
        json!(["hb", 0])
    );
    tab.click("Close");
    tab.ask("page.reload()");
    tab.sees("Send this?");
    assert_eq!(project.shop.connections(), 0);

    tab.click("Allow once");
    tab.sees("It was sent.");
    tab.sees("Approved by bob");
    assert_eq!(write.reply().header("hb-reason"), None);
    assert_eq!(project.shop.requests()[0].body, body.as_bytes());

    let _others = proxy.send_as("docs", "POST", &url, "");
    tab.go(&link(&proxy));
    tab.sees("no such hold among those of your clients");
    tab.lacks("shop.test");
}

#[test]
fn list_leads_to_each_kind_of_hold_and_a_hold_that_another_answers_says_so() {
    let tcp = hb_tests::TcpServer::echo();
    let project = project(&format!("{}\n{UNLISTED}", tcp.entry("hold")));
    let proxy = start(&project, &["--resolve=db.test=127.0.0.1"]);
    let tab = on_phone("ja-JP");
    tab.go(&proxy.approvals_url());
    log_in(&tab, "ann");
    tab.sees("ann さんの確認待ちはありません");
    let mut write = proxy.send_as("ci", "POST", &project.shop.http("/order"), "item=1");
    tab.ask("page.locator('a.listed').click()");
    tab.click("English");
    tab.sees("Read this site?");
    tab.click("Always allow");
    tab.sees("The visit was allowed.");

    tab.go(&link(&proxy));
    tab.sees("Send this?");
    proxy.answer_only(no());
    tab.sees("Denied by ann");
    tab.lacks("Allow once");
    write.reply().assert_refused(403, "denied");

    let mut connection = proxy.tunnel_as("docs", &format!("tcp://db.test:{}", tcp.port));
    tab.go(&link(&proxy));
    tab.sees("It is plain TCP.");
    assert_eq!(tcp.connections(), 0);
    tab.click("Allow once");
    connection.expect("hello");
    tab.click("Log out");
    tab.sees("Your approver's token");
}
