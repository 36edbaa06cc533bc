//! A takeover on pages that others' libraries draw: Bokeh's widgets, React's fields, Firebase's login and CodeMirror.

use hb_tests::{Agent, Tab, tool};

use super::accounts::with_home_in;
use super::{PASSWORD, await_read, operate};

/// Serves the libraries below `/files/`.
fn with_libraries(agent: Agent) -> Agent {
    let login = "streamlit_firebase_auth/frontend/build/static/js";
    for (name, folder) in [
        ("debian", "/usr/share/javascript".into()),
        ("bokeh", tool("bokeh-3.9.2", "bokeh/server/static/js")),
        ("firebase", tool("streamlit-firebase-auth-1.1.6", login)),
    ] {
        std::os::unix::fs::symlink(folder, agent.project.shop.git_folder().join(name)).unwrap();
    }
    agent
}

fn choose_in_bokeh(agent: Agent) {
    let agent = with_libraries(agent);
    let tab = operate(&agent, "<style>div { position: absolute; left: 0 }</style>
        <div id=list style='top: 0'></div><div id=colour style='top: 100px'></div><div id=file style='top: 200px'></div>
        <script src=/files/bokeh/bokeh.min.js></script><script src=/files/bokeh/bokeh-widgets.min.js></script>
        <script src=/files/bokeh/bokeh-api.min.js></script><script>
        function show(place, widget, property) {
          widget.on_change(widget.properties[property], () => fetch(`/items?${encodeURIComponent(widget[property])}`));
          return Bokeh.Plotting.show(widget, place);
        }
        const { Select, ColorPicker, FileInput } = Bokeh.Widgets;
        Promise.all([
          show(list, new Select({ width: 200, value: 'Black', options: ['Black', 'Green'] }), 'value'),
          show(colour, new ColorPicker({ width: 200, color: '#000000' }), 'color'),
          show(file, new FileInput({ width: 200 }), 'value'),
        ]).then(() => fetch('/items?drawn'))</script>");
    await_read(&agent, "/items?drawn");
    tab.ask("click_in_view(100, 20)");
    tab.ask("page.locator('.page-dialog option').get_by_text('Green').click()");
    await_read(&agent, "/items?Green");

    tab.lacks("Choose a value");
    tab.ask("click_in_view(100, 120)");
    tab.fill("Your answer", "#336699");
    tab.click("OK");
    await_read(&agent, "/items?%23336699");

    tab.lacks("Choose a value");
    tab.ask("click_in_view(30, 215)");
    tab.sees("asks for a file");
    tab.ask("page.locator('.page-dialog input[type=file]').set_input_files(dict(name='a.txt', mimeType='text/plain', buffer=b'tea'))");
    tab.click("OK");
    await_read(&agent, "/items?dGVh");
}

#[test]
fn list_colour_and_file_are_chosen_in_bokehs_shadow_roots() {
    choose_in_bokeh(Agent::trusted(Agent::POLICY));
}

#[test]
fn bokehs_widgets_work_in_full_chromium_too() {
    choose_in_bokeh(Agent::trusted(Agent::POLICY).with_full_chromium());
}

#[test]
fn text_is_copied_out_of_codemirror() {
    let agent = with_libraries(Agent::trusted(Agent::POLICY));
    let tab = operate(
        &agent,
        "<link rel=stylesheet href=/files/debian/codemirror/lib/codemirror.css><body>
        <script src=/files/debian/codemirror/lib/codemirror.js></script>
        <script>CodeMirror(document.body, { value: Array(200).fill('line').join('\\n') })</script>",
    );
    tab.ask("context.grant_permissions(['clipboard-read', 'clipboard-write'])");
    tab.ask("click_in_view(100, 20)");
    tab.press("Control+a");
    tab.press("Control+c");
    tab.sees("Copied 999 characters");
    assert_eq!(tab.script("navigator.clipboard.readText()"), ["line"; 200].join("\n"));
}

/// A React application around Firebase's SDK. The page stands in for Streamlit, which embeds it, and for Google's API.
const FIREBASE_PAGE: &str = r#"<p id=said></p><div id=root></div><script>
    const encoded = (value) => btoa(JSON.stringify(value)).replaceAll("=", "");
    const idToken = `${encoded({})}.${encoded({ sub: "u1", iat: 1, exp: 4e9 })}.x`, get = fetch;
    const replies = { signInWithPassword: { localId: "u1", idToken, refreshToken: "r", expiresIn: "3600" }, lookup: { users: [{ localId: "u1", email: "ada@shop.test" }] } };
    fetch = async (url, { body }) => (get(`/items?${JSON.parse(body).email}`), Response.json(replies[url.match(/accounts:(\w+)/)[1]]));
    const args = { name: location.search ? "CheckSession" : "LoginForm", providers: ["email"], firebase_config: { apiKey: "k" } };
    onmessage = ({ data: { type, value } }) => {
      if (type === "streamlit:componentReady") postMessage({ type: "streamlit:render", args });
      if (type === "streamlit:setFrameHeight") get("/items?drawn");
      if (type === "streamlit:setComponentValue") get(`/items?${(said.textContent = value?.success ? "Welcome" : `User:${value?.email}`)}`);
    };
    </script><style>input { position: fixed !important; left: 0; top: 0; width: 200px !important; z-index: 9 } input[type=password] { top: 100px }</style>
    <script src=/files/firebase/main.274d6bab.js></script>"#;

fn operate_firebase(agent: &Agent) -> Tab {
    let tab = operate(agent, FIREBASE_PAGE);
    await_read(agent, "/items?drawn");
    tab
}

#[test]
fn firebases_login_is_saved_from_indexed_db() {
    let outside = tempfile::tempdir().unwrap();
    let agent = with_libraries(with_home_in(outside.path()));
    let tab = operate_firebase(&agent);
    tab.ask("click_in_view(100, 20)");
    tab.ask("page.keyboard.type('ada@shop.test')");
    tab.press("Tab");
    tab.ask(&format!("page.keyboard.type({PASSWORD:?})"));
    tab.press("Tab");
    tab.press("Enter");
    await_read(&agent, "/items?Welcome");
    tab.click("Save this login");
    tab.fill("Name", "ada");
    tab.click("Save");
    tab.sees("Saved in a private file");
    agent.json(&["op", "stop"]);
    let saved = std::fs::read_to_string(outside.path().join("home/accounts/ada.json")).unwrap();
    assert!(saved.contains("firebaseLocalStorageDb"));

    let url = agent.project.shop.https("/page?check");
    agent.ok(&["--run", "other", "open", &url]);
    await_read(&agent, "/items?User:undefined");
    agent.held(&["open", &url, "--account", "ada"]);
    tab.click("Allow for this run");
    agent.ok(&["wait"]);
    agent.sees("User:ada@shop.test");
}

#[test]
fn picked_date_reaches_the_state_of_a_field_that_react_controls() {
    let agent = with_libraries(Agent::trusted(Agent::POLICY));
    // The application has no date of its own, so its first field becomes one.
    let as_date = "<script>onpointerover = ({ target }) => { if (target.type === 'text') target.type = 'date' };
        onchange = () => setTimeout(() => document.querySelector('button').click())</script>";
    let tab = operate(&agent, &format!("{FIREBASE_PAGE}{as_date}"));
    await_read(&agent, "/items?drawn");
    tab.ask("click_in_view(204, 28)");
    tab.fill("Your answer", "2027-03-14");
    tab.click("OK");
    await_read(&agent, "/items?2027-03-14");
}
