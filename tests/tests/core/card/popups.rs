//! What Chromium draws outside the page is answered on the card: logins, pickers, lists and file choosers.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier};

use hb_tests::{Agent, Scripted, Tab, eventually};
use serde_json::json;

use super::{await_read, files_with, operate};
use crate::{assert_has, text};

const PLACES: &str =
    "<style>body > * { position: absolute; left: 0; width: 200px; height: 40px }</style>";

fn log_in_to_cellar(agent: &Agent) {
    let reply = agent.fails("login-needed", &["open", &agent.url("cellar")]);
    assert_eq!(reply["handover"], "login");
    let tab = Tab::open(agent);
    tab.click("Take over");
    let logins = || {
        agent
            .project
            .shop
            .requests()
            .iter()
            .filter(|request| request.headers.contains_key("authorization"))
            .count()
    };
    for (attempt, password) in ["guess", "pässword"].into_iter().enumerate() {
        tab.ask("expect(page.get_by_label('User name')).to_have_value('')");
        tab.sees(&format!("{} asks for a login", agent.project.shop.https("")));
        tab.fill("User name", "ada");
        tab.fill("Password", password);
        tab.click("OK");
        eventually("the login", || (logins() > attempt).then_some(()));
    }
    tab.lacks("asks for a login");
    tab.click("Give back");
    agent.awaits("running");

    assert_has(&agent.snapshot(&[]), &["Rare teas"]);
    assert_eq!(agent.ok(&["open", &agent.url("cellar")])["http_status"], 200);
    agent.ok(&["close"]);
    for secret in ["pässword", "YWRhOnDDpHNzd29yZA"] {
        assert_eq!(files_with(&agent.project.path("home"), secret).len(), 0);
    }
}

#[test]
fn user_types_an_http_login_that_the_agent_then_has_for_the_run() {
    log_in_to_cellar(&Agent::trusted(Agent::POLICY));
}

#[test]
fn http_login_works_in_full_chromium_too() {
    log_in_to_cellar(&Agent::trusted(Agent::POLICY).with_full_chromium());
}

/// Full Chromium reports a refusal before it has shown its page, and until then it does not reload.
#[test]
fn login_that_is_given_at_once_after_a_refusal_is_not_lost() {
    const TRIES: usize = 15;
    let agent = Agent::trusted(Agent::POLICY).with_full_chromium();
    agent.fails("login-needed", &["open", &agent.url("cellar")]);
    let tab = Tab::open(&agent);
    tab.script(&format!(
        "let tries = 0;
         void new MutationObserver(() => {{
           const field = document.querySelector('.page-dialog [type=password]');
           if (!field || field.value || tries == {TRIES}) return;
           field.value = `guess ${{++tries}}`;
           field.form.requestSubmit();
         }}).observe(document.body, {{ childList: true, subtree: true }})"
    ));
    tab.click("Take over");
    eventually("every login", || {
        let requests = agent.project.shop.requests();
        let logins = requests.iter().filter_map(|request| request.headers.get("authorization"));
        (BTreeSet::from_iter(logins).len() == TRIES).then_some(())
    });
}

#[test]
fn date_picker_and_list_in_a_closed_shadow_root_are_answered_on_the_card() {
    let agent = Agent::trusted(Agent::POLICY);
    let tab = operate(&agent, &format!(
        "{PLACES}<input type=date value=2027-01-05 max=2027-12-31 style='top: 0' onchange='fetch(`/items?${{value}}`)'>
         <div style='top: 100px'><template shadowrootmode=closed>
           <select style='width: 200px; height: 40px' onchange='fetch(`/items?${{value}}`)'>
             <option>Black<option hidden>Gone<option disabled>Sold out<optgroup label=Japan><option value=g>Green</optgroup>
           </select></template></div>
         <script>onkeydown = ({{ key }}) => fetch(`/items?${{key}}`)</script>"
    ));
    tab.ask("click_in_view(192, 20)");
    tab.ask("expect(page.get_by_label('Your answer')).to_have_value('2027-01-05')");
    tab.ask("expect(page.get_by_label('Your answer')).to_have_attribute('max', '2027-12-31')");
    tab.fill("Your answer", "2027-03-14");
    tab.click("OK");
    await_read(&agent, "/items?2027-03-14");

    tab.ask("click_in_view(100, 120)");
    tab.ask("expect(page.locator('.page-dialog option')).to_have_text(['Black', 'Sold out', 'Japan: Green'])");
    tab.press("Escape");
    tab.lacks("Choose a value");
    tab.ask("click_in_view(100, 120)");
    tab.ask("expect(page.get_by_label('Your answer')).to_be_focused()");
    tab.press("ArrowDown");
    tab.press("Enter");
    await_read(&agent, "/items?g");

    tab.ask("click_in_view(100, 120)");
    tab.sees("Choose a value");
    tab.click("Give back");
    agent.awaits("running");
    agent.snapshot(&[]);
    agent.ok(&["press", "F2"]);
    await_read(&agent, "/items?F2");
    assert!(!agent.project.shop.log().contains(&"GET /items?Escape".into()));
}

#[test]
fn choice_from_a_list_that_has_changed_is_asked_for_again() {
    let agent = Agent::trusted(Agent::POLICY);
    let tab = operate(&agent, &format!(
        "{PLACES}<select id=teas onchange='fetch(`/items?${{value}}`)'><option>Black<option>Green</select>
         <script>onwheel = () => {{ teas.add(new Option('White'), 1); fetch('/items?added') }}</script>"
    ));
    tab.ask("click_in_view(100, 30)");
    tab.sees("Choose a value");
    tab.ask("page.locator('.input-overlay').dispatch_event('wheel', dict(deltaY=1, clientX=page.locator('.screen').bounding_box()['x'] + 300, clientY=page.locator('.screen').bounding_box()['y'] + 200))");
    await_read(&agent, "/items?added");
    tab.ask("page.locator('.page-dialog option').get_by_text('Green').click()");
    tab.sees("has changed the list");
    tab.ask(
        "expect(page.locator('.page-dialog option')).to_have_text(['Black', 'White', 'Green'])",
    );
    tab.ask("page.locator('.page-dialog option').get_by_text('Green').click()");
    await_read(&agent, "/items?Green");
    assert!(!agent.project.shop.log().contains(&"GET /items?White".into()));
}

#[test]
fn login_does_not_send_the_refused_form_again() {
    let agent = Agent::trusted(Agent::POLICY);
    let tab = operate(
        &agent,
        &format!(
            "{PLACES}<form method=post action=/store/cellar><button style='width: 200px; height: 40px'>Order</button></form>"
        ),
    );
    tab.ask("click_in_view(100, 30)");
    tab.click("Allow once");
    tab.fill("User name", "ada");
    tab.fill("Password", "pässword");
    tab.click("OK");
    await_read(&agent, "/store/cellar");
    tab.has_questions(0);
    assert_eq!(agent.writes().len(), 1);
}

#[test]
fn rest_of_a_password_goes_nowhere_when_the_page_takes_the_login_away() {
    let agent = Agent::trusted(Agent::POLICY);
    let run = agent.fails("login-needed", &["open", &agent.url("cellar")])["run"].clone();
    let tab = Tab::open(&agent);
    tab.click("Take over");
    tab.fill("Password", "pä");
    let load = |url: String| {
        let fields = json!({ "run": run, "to": { "command": "open", "url": url } });
        tab.script(&format!(
            "import('./daemon_client.js').then(({{ call }}) => call('navigate', {fields}))"
        ));
    };
    load(agent.url("cellar"));
    tab.ask("expect(page.get_by_label('Password')).to_have_value('pä')");
    load(agent.url("order"));
    tab.lacks("asks for a login");
    assert_eq!(tab.script("document.activeElement.localName"), "body");
}

#[test]
fn user_chooses_files_of_their_own_machine_and_the_write_is_held() {
    let agent = Agent::trusted(Agent::POLICY);
    let tab = operate(&agent, &format!(
        "{PLACES}<button onclick='attach()'>Attach</button>
         <script>async function send() {{
           const parts = [...this.files].map(async (file) => `${{file.name}}=${{await file.text()}}`);
           fetch('/order', {{ method: 'POST', body: (await Promise.all(parts)).join() }});
         }}
         function attach() {{
           Object.assign(document.createElement('input'), {{ type: 'file', multiple: true, onchange: send }}).click();
           setTimeout(() => {{ for (let garbage = 0; garbage < 50; garbage++) new ArrayBuffer(50e6); fetch('/items?collected') }}, 200);
         }}</script>"
    ));
    tab.ask("click_in_view(100, 30)");
    tab.sees("asks for a file");
    await_read(&agent, "/items?collected");
    let file =
        |name, content| format!("dict(name={name:?}, mimeType='text/plain', buffer=b{content:?})");
    tab.ask(&format!(
        "page.get_by_label('Choose files').set_input_files([{}, {}])",
        file("$(a) 茶.txt", "one"),
        file("b.txt", "")
    ));
    tab.click("OK");
    tab.has_questions(1);
    assert_eq!(agent.writes(), [""; 0]);
    tab.click("Allow once");
    super::await_writes(&agent, &["POST /order $(a) 茶.txt=one,b.txt="]);
}

#[test]
fn answer_is_refused_without_control_and_for_a_popup_that_has_closed() {
    let agent = Agent::trusted(Agent::POLICY);
    let run = agent.fails("login-needed", &["open", &agent.url("cellar")])["run"].clone();
    let tab = Tab::open(&agent);
    let answer = || {
        let fields = json!({ "run": run, "id": 0, "answer": { "kind": "login", "user": "ada", "password": "x" } });
        tab.script(&format!("import('./daemon_client.js').then(({{ call }}) => call('answer-popup', {fields})).catch(String)"))
    };
    assert_has(text(&answer()), &["do not have control"]);
    tab.click("Take over");
    tab.sees("asks for a login");
    assert_has(text(&answer()), &["no longer asks"]);
    assert!(
        agent
            .project
            .shop
            .requests()
            .iter()
            .all(|request| !request.headers.contains_key("authorization"))
    );
}

#[test]
fn login_that_the_site_did_not_ask_for_again_is_dropped() {
    let visits = AtomicUsize::new(0);
    let server = Scripted::start(move |head, mut tcp| {
        let is_open = head.starts_with("GET /door") && visits.fetch_add(1, Relaxed) > 0;
        let reply = match is_open {
            true => "200 OK\r\ncontent-type: text/html\r\n\r\n<script>location = '/vault'</script>",
            false => "401 No\r\nwww-authenticate: Basic realm=\"Vault\"\r\n\r\nstaff only",
        };
        let _ = write!(tcp, "HTTP/1.1 {reply}");
    });
    let agent = Agent::trusted(&server.policy("read_only"));
    agent.fails("login-needed", &["open", &server.url("/door")]);
    let tab = Tab::open(&agent);
    tab.click("Take over");
    tab.fill("User name", "ada");
    tab.fill("Password", "pässword");
    tab.click("OK");
    eventually("the next page", || server.heads().concat().find("GET /vault"));
    tab.sees("asks for a login");
    let heads = server.heads().concat().to_lowercase();
    assert!(!heads.contains("authorization"), "{heads}");
}

#[test]
fn login_that_waits_for_its_page_is_dropped_when_the_user_gives_back() {
    let (visits, slow_reply) = (AtomicUsize::new(0), Arc::new(Barrier::new(2)));
    let release = slow_reply.clone();
    let server = Scripted::start(move |head, mut tcp| {
        if head.starts_with("GET /vault") && visits.fetch_add(1, Relaxed) == 1 {
            slow_reply.wait();
        }
        let _ = write!(tcp, "HTTP/1.1 401 No\r\nwww-authenticate: Basic realm=\"Vault\"\r\n\r\nno");
    });
    let agent = Agent::trusted(&server.policy("read_only"));
    let run = agent.fails("login-needed", &["open", &server.url("/vault")])["run"].clone();
    let tab = Tab::open(&agent);
    tab.click("Take over");
    tab.fill("Password", "pässword");
    let fields = json!({ "run": run, "to": { "command": "refresh" } });
    tab.script(&format!(
        "void import('./daemon_client.js').then(({{ call }}) => call('navigate', {fields}))"
    ));
    eventually("the reload", || server.heads().concat().matches("GET /vault").nth(1).map(drop));
    tab.click("OK");
    tab.click("Give back");
    tab.sees("do not have control");
    release.wait();
    tab.lacks("Give back");
    agent.fails("login-needed", &["open", &server.url("/vault")]);
    let heads = server.heads().concat().to_lowercase();
    assert!(!heads.contains("authorization"), "{heads}");
}
