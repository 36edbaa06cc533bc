//! The archive of a run.

use hb_tests::{Agent, Running, Tab};

use super::{files_with, folder_of};

#[test]
fn archive_has_only_what_the_user_left_in() {
    let agent = Agent::at("member", "");
    assert_eq!(first_picture_is_a_login(&agent), 1);
    agent.ok(&["open", &agent.url("order")]);
    agent.ok(&["fill", &agent.at_line("\"Name\""), "Ada Lovelace"]);
    agent.ok(&["fetch", "/items?for=grace"]);
    agent.ok(&["close"]);
    let record = agent.awaits("done");
    let (tab, connections) = (Tab::open(&agent), agent.project.shop.connections());
    tab.click("Share");
    tab.sees("Include (may show a login)");
    tab.click("Build the archive");
    tab.sees("The archive is ready");
    let shares = folder_of(&record).join("shares");
    std::fs::remove_dir_all(&shares).unwrap();
    tab.fill("Words to mask, separated by commas", "cast-iron, ada lovelace");
    tab.press("Enter");
    tab.lacks("The archive is ready");
    let chosen = "page.locator('figure:has(:checked)').first";
    let masked = tab.ask(&format!("{chosen}.locator('img').get_attribute('alt')"));
    tab.ask(&format!("{chosen}.get_by_role('button').click()"));
    tab.sees("Drag over what to hide");
    tab.press("Enter");
    tab.click("Done");
    tab.click("Build the archive");
    tab.sees("The archive is ready");

    let folder = folder_of(&record);
    let archive = shares.read_dir().unwrap().next().unwrap().unwrap().path();
    let mut unzip = agent.project.command("python3");
    Running::start(unzip.args(["-m", "zipfile", "-e"]).arg(archive).arg("out"))
        .finish()
        .assert_says(0, &[]);
    let out = agent.project.path("out");
    assert_eq!(["Lovelace", "cast-iron", "grace"].map(|word| files_with(&out, word).len()), [0; 3]);
    assert!(files_with(&out, "████").contains(&out.join("steps.txt")));
    assert!(!out.join("audit.jsonl").exists());
    let pictures = record["files"].as_array().unwrap().iter();
    let mut logins = 0;
    for file in pictures.filter(|file| crate::text(&file["path"]).starts_with("pictures/")) {
        let [kept, shared] =
            [&folder, &out].map(|root| std::fs::read(root.join(crate::text(&file["path"]))).ok());
        logins += usize::from(file["login"] == 1);
        assert_eq!(shared.is_some(), file["login"] == 0, "{file}");
        assert_eq!(shared == kept, file["login"] == 0 && file["path"] != masked, "{file}");
    }
    assert!(logins > 0, "{record}");
    assert_eq!(agent.project.shop.connections(), connections);
}

#[test]
fn picture_of_a_secret_field_in_a_shadow_root_counts_as_a_login() {
    assert_eq!(first_picture_is_a_login(&Agent::at("shadow", "")), 1);
}

/// On a busy machine a step may go without its picture.
fn first_picture_is_a_login(agent: &Agent) -> i64 {
    hb_tests::eventually("a picture", || {
        agent.snapshot(&[]);
        agent.json(&["op", "status", "--details"])["files"][0]["login"].as_i64()
    })
}
