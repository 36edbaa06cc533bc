//! Approving a schedule.

use hb_browser::Result;

use super::adapters::agree;
use super::need_terminal;
use crate::reply::Reply;
use crate::show;

pub(crate) async fn approve_schedule(proposal: &Reply) -> Result<()> {
    let terminal = need_terminal("Approving a schedule")?;
    let mut card = show::words(
        "hb: a schedule for the routine {routine}, version {version}\n",
        proposal.get("terms"),
    );
    for (key, heading) in [
        ("lines", "Its steps"),
        ("sites", "The only sites that it may read"),
        ("accounts", "The accounts that it gets unasked"),
        (
            "lasting",
            "It may send only these methods and paths, but at any step, any number of times, with any query and body",
        ),
        (
            "asking",
            "These will wait for you each time, since the policy holds them or they need you",
        ),
        (
            "masked",
            "These wait since hb has not stored a part of their path. To let one pass, put its whole path in routine.json",
        ),
        ("varying", "These have an id in a path. If the site changes it, the run waits for you"),
    ] {
        let lines: Vec<_> =
            proposal.get(key).as_array().into_iter().flatten().map(show::plain).collect();
        match lines.is_empty() {
            true if key == "lasting" => card += "No step may change anything.\n",
            true => {}
            false => card += &format!("{heading}:\n{}", terminal.quote(&lines.join("\n"))),
        }
    }
    let project = proposal
        .get("terms")
        .get("project")
        .and_then(|it| it.as_str())
        .map_or("no policy".into(), |it| format!("the policy in {}", hb_policy::inert(it)));
    card += &format!(
        "It runs under {project}, {}",
        show::words("{when}, first on {next}.\n", proposal.json())
    );
    agree(&terminal, &card, "Let it run like this with nobody there?").await
}
