//! `hb-supervisor doctor`: tries what a run needs, in real sandboxes, and says how to mend each fault.

pub(crate) mod probe;
mod report;
mod trial;

use tokio::process::Command;

use self::report::Report;
use self::report::Status::{Fault, Note};
use self::trial::Trial;
use crate::engine::{self, Engine, Lack};
use crate::failure::Failure;
use crate::image;
use crate::sandbox::{GUEST, Portable, find_bwrap, this_program};
use crate::sweeper::{Litter, Sweeper};

const APPARMOR: &str = "if user namespaces are on, a container or AppArmor may be holding them back. \
    On Ubuntu, give bwrap a profile of its own, in place of any that it has: put \
    `abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` in /etc/apparmor.d/bwrap, \
    and run `systemctl reload apparmor`. Or use Docker with --image";

#[derive(clap::Args)]
pub(crate) struct Doctor {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub(crate) async fn run(&self) -> Result<u8, Failure> {
        let mut report = Report::new(self.json);
        report.add("system", Note, system());
        let has_bubblewrap = report.add("bubblewrap", Fault, bubblewrap().await);
        report.add("user namespaces", Fault, user_namespaces());
        if has_bubblewrap {
            try_bubblewrap(&mut report).await?;
        }
        match Engine::connect().await {
            Ok(engine) => try_engine(&mut report, &engine).await?,
            Err(Lack::Unusable(failure)) => {
                // An engine that nobody chose may be someone else's, and bubblewrap needs none.
                report.add("engine", if engine::is_chosen() { Fault } else { Note }, Err(failure));
            }
            Err(Lack::Absent(_)) => {
                let next = "only --image needs one. If you want that, install Docker Engine or Podman \
                    as your distribution describes, start it, and check that `docker info` works for you";
                report.add(
                    "engine",
                    Note,
                    Err(Failure::new("no Docker or Podman socket was found", next)),
                );
            }
        }
        Ok(report.finish())
    }
}

fn system() -> Result<String, Failure> {
    let kernel = rustix::system::uname();
    let system =
        format!("Linux {} on {}", kernel.release().to_string_lossy(), std::env::consts::ARCH);
    if system.to_lowercase().contains("microsoft") {
        let next = "WSL is untested. It must be WSL 2, and the checks below show what works";
        return Err(Failure::new(system, next));
    }
    Ok(system)
}

async fn bubblewrap() -> Result<String, Failure> {
    let program = find_bwrap()?;
    let said = Command::new(&program).arg("--version").output().await.map(|done| done.stdout);
    let said = String::from_utf8_lossy(&said.unwrap_or_default()).into_owned();
    let version = said.split_whitespace().last().unwrap_or("of no known version");
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    let found = format!("{} is {version}", program.display());
    if numbers < vec![0, 8] {
        return Err(Failure::new(found, "install 0.8 or later, or use Docker with --image"));
    }
    Ok(found)
}

/// Root needs none for a sandbox, but Chromium does inside it.
fn user_namespaces() -> Result<String, Failure> {
    let setting = |name: &str| {
        let text = std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")));
        text.unwrap_or_default().trim().to_owned()
    };
    for (name, value) in
        [("user.max_user_namespaces", 15000), ("kernel.unprivileged_userns_clone", 1)]
    {
        if setting(name) == "0" {
            let next = format!(
                "run `sysctl {name}={value}` as root, and put that in /etc/sysctl.d to keep it"
            );
            return Err(Failure::new(format!("they are turned off by {name}"), &next));
        }
    }
    let is_restricted = setting("kernel.apparmor_restrict_unprivileged_userns") == "1";
    Ok(if is_restricted { "on, for the programs that AppArmor allows" } else { "on" }.into())
}

async fn try_bubblewrap(report: &mut Report) -> Result<(), Failure> {
    let trial = Trial::new(None, vec![GUEST.into()])?;
    let found = trial.sandbox(APPARMOR).await.map_err(|failure| match failure {
        // That advice has led here.
        Failure::Run { cause, next, .. } if next.contains("doctor") => {
            Failure::new(cause, APPARMOR)
        }
        other => other,
    });
    if report.add("sandbox", Fault, found) {
        report.add("limits", Note, trial.limits().await);
        if report.add("browser", Note, trial.browser().await) {
            report.add("fonts", Note, trial.fonts().await);
        }
    }
    Ok(())
}

async fn try_engine(report: &mut Report, engine: &Engine) -> Result<(), Failure> {
    let kind = if engine.is_podman { "Podman" } else { "Docker" };
    report.add("engine", Fault, Ok(format!("{kind} at {}", engine.host)));
    // If this fails, so does the run, which says why.
    let guest = Portable::new(&this_program()?, rustix::process::geteuid().as_raw()).await;
    let guest = guest.map_or(vec![GUEST.into()], |guest| guest.command);
    let empty = format!("localhost/hb-doctor:{}", std::process::id());
    let sweeper = Sweeper::start()?;
    sweeper.tell(&Litter::Image { engine: engine.host.clone(), name: empty.clone() });
    let trial = Trial::new(Some(&empty), guest.clone())?;
    // That is a whole tar archive, of nothing.
    let found = match image::import(engine, &empty, [0; 1024].as_slice(), async { true }).await {
        Ok(()) => trial.sandbox("use a newer engine").await,
        Err(failure) => Err(failure),
    };
    if report.add("container", Fault, found) {
        report.add("container limits", Note, trial.limits().await);
    }
    image::remove(&engine.api, &empty).await;
    sweeper.dismiss().await;

    let found = image::browser(engine)
        .await
        .and_then(|image| Ok(image.ok_or_else(image::no_browser)?.name));
    if report.add("browser image", Note, found) {
        report.add(
            "container browser",
            Fault,
            Trial::new(Some(image::BROWSER), guest)?.browser().await,
        );
    }
    Ok(())
}
