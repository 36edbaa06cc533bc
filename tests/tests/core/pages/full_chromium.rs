//! Full Chromium gives the results that the headless shell does.

use hb_tests::Agent;
use serde_json::json;

use crate::text;

#[test]
fn pdf_is_saved_and_an_empty_error_page_has_its_status() {
    let agents =
        [Agent::trusted(Agent::POLICY), Agent::trusted(Agent::POLICY).with_full_chromium()];
    for (agent, is_full) in agents.iter().zip([false, true]) {
        let shop = &agent.project.shop;
        shop.set_page("<script>document.title = [typeof chrome, innerWidth, innerHeight]</script>");
        let page = agent.ok(&["open", &shop.https("/page")]);
        assert_eq!(page["title"], if is_full { "object,1280,720" } else { "undefined,1280,720" });
        for status in [404, 500] {
            let url = shop.https(&format!("/status?{status}"));
            let reply = agent.ok(&["open", &url]);
            assert_eq!((&reply["http_status"], &reply["url"]), (&json!(status), &json!(url)));
            assert_eq!(format!("https://{}", text(&reply["title"])), url);
            assert_eq!(agent.snapshot(&[]), "");
        }
        agent.ok(&["open", &agent.url("manual")]);
        let path = &agent.ok(&["downloads"])["downloads"][0]["path"];
        assert_eq!(std::fs::read_to_string(text(path)).unwrap(), "%PDF-1.4\n%%EOF\n");
    }
}
