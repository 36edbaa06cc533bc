//! The archive of a run.

use hb_tests::{Agent, Running, Tab};

use super::{await_state, files_with, folder_of};

#[test]
fn archive_has_only_what_the_person_left_in() {
    let agent = Agent::at("member", "");
    agent.snapshot(&[]);
    agent.ok(&["open", &agent.url("order")]);
    agent.ok(&["fill", &agent.at_line("\"Name\""), "Ada Lovelace"]);
    agent.ok(&["fetch", "/items?for=ada%20lovelace"]);
    agent.ok(&["close"]);
    let record = await_state(&agent, "done");
    let (tab, connections) = (Tab::open(&agent), agent.project.shop.connections());
    tab.click("Share");
    tab.sees("Include (may show a login)");
    tab.fill("Words to mask", "Ada Lovelace");
    tab.press("Enter");
    let chosen = "page.locator('figure:has(:checked)').first";
    let masked = tab.ask(&format!("{chosen}.locator('img').get_attribute('alt')"));
    tab.ask(&format!("{chosen}.get_by_role('button').click()"));
    tab.sees("Drag over what to hide");
    tab.press("Enter");
    tab.click("Done");
    tab.click("Build the archive");
    tab.sees("The archive is ready");

    let folder = folder_of(&record);
    let archive = folder.join("shares").read_dir().unwrap().next().unwrap().unwrap().path();
    let mut unzip = agent.project.command("python3");
    Running::start(unzip.args(["-m", "zipfile", "-e"]).arg(archive).arg("out"))
        .finish()
        .assert_says(0, &[]);
    let out = agent.project.path("out");
    assert_eq!(files_with(&out, "Lovelace").len() + files_with(&out, "lovelace").len(), 0);
    assert!(files_with(&out, "████").contains(&out.join("steps.txt")));
    assert!(!out.join("audit.jsonl").exists());
    let pictures = record["files"].as_array().unwrap().iter();
    let mut logins = 0;
    for file in pictures.filter(|it| crate::text(&it["path"]).starts_with("pictures/")) {
        let [kept, shared] =
            [&folder, &out].map(|it| std::fs::read(it.join(crate::text(&file["path"]))).ok());
        logins += usize::from(file["login"] == 1);
        assert_eq!(shared.is_some(), file["login"] == 0, "{file}");
        assert_eq!(shared == kept, file["login"] == 0 && file["path"] != masked, "{file}");
    }
    assert!(logins > 0, "{record}");
    assert_eq!(agent.project.shop.connections(), connections);
}
