//! What a question says about its action.

use hb_tests::{Pty, eventually};
use serde_json::json;

use super::{answer, holds, on_page, only_hold};
use crate::{assert_has, text};

const FORM: &str = "<form method=post action=/order><input type=hidden name=page value=7>
    <label>Opens at: <input name=opens value=9></label><label>Closes at <input name=closes value=17></label>
    <label><input type=checkbox name=live> Live</label>
    <label>Day <select name=day><option>Monday<option>Friday</select></label>
    <button>Publish</button></form>";

#[test]
fn question_says_what_was_clicked_what_changed_and_the_agents_purpose() {
    let agent = on_page(FORM);
    agent.ok(&["fill", &agent.at_line("textbox \"Opens"), "10"]);
    agent.ok(&["fill", &agent.at_line("textbox \"Closes"), "17"]);
    agent.click("checkbox");
    agent.ok(&["select", &agent.at_line("combobox"), "Friday"]);
    let why = "New hours\x1b[2J";
    let held = agent.held(&["click", &agent.at_line("Publish"), "--why", why]);
    let action = &held["hold"]["action"];
    assert_eq!(
        [&action["verb"], &action["target"], &action["page"]],
        ["click", "Publish", "Notes"]
    );
    let changes = json!([
        { "label": "Opens at", "old": "9", "new": "10" },
        { "label": "Live", "old": "☐", "new": "☑" },
        { "label": "Day", "old": "Monday", "new": "Friday" },
    ]);
    assert_eq!(action["changes"], changes);
    assert!(text(&held["hold"]["preview"]).starts_with("opens=10\n"), "{held}");

    let mut terminal = Pty::start(&agent.command(&["op", "holds"]));
    terminal.answer(1, "n");
    let screen = terminal.finish().1;
    assert_has(&screen, &["Clicked \"Publish\" on \"Notes\"", "Opens at", "New hours", "POST"]);
    assert!(!screen.contains(why));
}

#[test]
fn old_value_is_the_one_that_was_last_saved() {
    let agent = on_page(
        "<input aria-label=Title id=field value=A><button onclick=\"post('save', field.value)\">Save</button>",
    );
    for (old, new) in [("A", "B"), ("B", "A")] {
        agent.ok(&["fill", &agent.at_line("Title"), new]);
        let changes = &agent.click("Save")["hold"]["action"]["changes"];
        assert_eq!(*changes, json!([{ "label": "Title", "old": old, "new": new }]));
        answer(&only_hold(&agent), true, None);
        agent.ok(&["wait"]);
    }
}

#[test]
fn picture_has_the_target_outlined_even_if_the_click_has_removed_it() {
    let agent = on_page(
        "<button style='position:fixed;left:400px;top:300px;width:200px;height:60px'
        onclick=\"this.remove(); post('remove')\">Remove</button>",
    );
    let button = agent.at_line("Remove");
    let pictured = || agent.op("ok", &["status", "--details"])["steps"][1]["after"].is_string();
    eventually("the picture before", || pictured().then_some(()));
    let held = agent.held(&["click", &button]);
    let jpeg = std::fs::read(text(&held["screenshot"])).unwrap();
    let pixels = zune_jpeg::JpegDecoder::new(std::io::Cursor::new(jpeg)).decode().unwrap();
    let pixel = |x: usize, y: usize| &pixels[3 * (1280 * y + x)..][..3];
    let is_pink = |x, y| i32::from(pixel(x, y)[0]) - i32::from(pixel(x, y)[1]) > 100;
    assert_eq!([is_pink(394, 330), is_pink(606, 330), is_pink(300, 330)], [true, true, false]);
    assert!(pixel(420, 330)[0] < 248, "the button is in the picture");
}

#[test]
fn hold_says_when_its_page_no_longer_waits_for_the_reply() {
    let agent = on_page(
        "<button onclick=\"fetch('/order', { method: 'POST', keepalive: true })\">Order</button>",
    );
    agent.click("Order");
    assert_eq!(only_hold(&agent)["is_abandoned"], json!(null));
    agent.ok(&["open", &agent.url("order")]);
    eventually("the mark", || (holds(&agent)[0]["is_abandoned"] == true).then_some(()));
    answer(&only_hold(&agent), false, None);
    assert_eq!(agent.writes(), [""; 0]);
}
