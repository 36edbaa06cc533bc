//! `hb-supervisor doctor`: checks what a run needs, in real sandboxes, and says how to fix each
//! problem.

mod report;
mod trial;

use std::path::Path;

use hb_guest::browser::OFFICIAL_CHROMIUM;
use hb_guest::link::Distance;
use tokio::process::Command;

use self::report::Status::{Fault, Note};
use self::report::{Format, Report, Status};
use self::trial::Trial;
use super::BackendName;
use crate::backend::bubblewrap::find_bwrap;
use crate::backend::kubernetes::{ClusterOptions, SECCOMP_HELP};
use crate::cleanup::{Cleaner, Resource};
use crate::engine::images::{self, BuiltIn};
use crate::engine::isolation::Isolation;
use crate::engine::{self, ConnectError, Engine, build};
use crate::failure::Failure;

const APPARMOR: &str = "if user namespaces are on, a container or AppArmor may be blocking them. \
    On Ubuntu, give bwrap a profile of its own, in place of any that it has: put \
    `abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` in /etc/apparmor.d/bwrap, \
    and run `systemctl reload apparmor`. Or use Docker with --image";

/// Ubuntu 25.04 and later have this profile. It lets bwrap start, and denies capabilities to all that bwrap runs.
const UBUNTUS_PROFILE: &str = "bwrap-userns-restrict";

/// A Chromium that is more releases than this behind the official image's is old. Distributions lag by a few.
const MAX_RELEASES_BEHIND: u32 = 8;

#[derive(clap::Args)]
pub(super) struct DoctorArgs {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
    /// With `kubernetes`, check the cluster, and not this machine
    #[arg(long, value_enum)]
    backend: Option<BackendName>,
    #[command(flatten, next_help_heading = "Kubernetes")]
    cluster: ClusterOptions,
}

impl DoctorArgs {
    pub(super) async fn run(&self) -> Result<u8, Failure> {
        let mut report = Report::new(if self.json { Format::Json } else { Format::Text });
        if self.backend == Some(BackendName::Kubernetes) || !self.cluster.words().is_empty() {
            check_cluster(&mut report, &self.cluster).await?;
            return Ok(report.finish());
        }
        report.add("system", Note, system());
        let has_bubblewrap = report.add("bubblewrap", Fault, bubblewrap().await);
        report.add("user namespaces", Fault, user_namespaces());
        if has_bubblewrap {
            if let Some(failure) = restriction_by_apparmor("/etc/apparmor.d".as_ref()) {
                report.add("AppArmor", Note, Err(failure));
            }
            check_bubblewrap(&mut report).await?;
        }
        match Engine::connect().await {
            Ok(engine) => check_engine(&mut report, &engine).await?,
            Err(ConnectError::Unusable(failure)) => {
                // An engine that the user did not configure may be someone else's, and bubblewrap
                // needs none.
                report.add(
                    "engine",
                    if engine::is_configured() { Fault } else { Note },
                    Err(failure),
                );
            }
            Err(ConnectError::NotInstalled(_)) => {
                let help = "only --image needs one. If you want that, install Docker Engine or Podman \
                    as your distribution describes, start it, and check that `docker info` works for you";
                report.add(
                    "engine",
                    Note,
                    Err(Failure::new("no Docker or Podman socket was found", help)),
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
        let help = "WSL is untested. It must be WSL 2, and the checks below show what works";
        return Err(Failure::new(system, help));
    }
    Ok(system)
}

async fn bubblewrap() -> Result<String, Failure> {
    let program = find_bwrap(&[])?;
    let output = Command::new(&program).arg("--version").output().await.map(|done| done.stdout);
    let output = String::from_utf8_lossy(&output.unwrap_or_default()).into_owned();
    let version = output.split_whitespace().last().unwrap_or("of no known version");
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    let found = format!("{} is {version}", program.display());
    if numbers < vec![0, 6] {
        return Err(Failure::new(found, "install 0.6 or later, or use Docker with --image"));
    }
    Ok(found)
}

/// Root needs no user namespace for a sandbox, but Chromium needs one inside it.
fn user_namespaces() -> Result<String, Failure> {
    let setting = |name: &str| {
        let text = std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")));
        text.unwrap_or_default().trim().to_owned()
    };
    for (name, value) in
        [("user.max_user_namespaces", 15000), ("kernel.unprivileged_userns_clone", 1)]
    {
        if setting(name) == "0" {
            let help = format!(
                "run `sysctl {name}={value}` as root, and put that in /etc/sysctl.d to keep it"
            );
            return Err(Failure::new(format!("they are turned off by {name}"), &help));
        }
    }
    let is_restricted = setting("kernel.apparmor_restrict_unprivileged_userns") == "1";
    Ok(if is_restricted { "on, for the programs that AppArmor allows" } else { "on" }.into())
}

fn restriction_by_apparmor(profiles: &Path) -> Option<Failure> {
    let profile = profiles.join(UBUNTUS_PROFILE);
    let disabled = profiles.join("disable");
    (profile.exists() && !disabled.join(UBUNTUS_PROFILE).is_symlink()).then(|| {
        let [profile, disabled] = [profile.display(), disabled.display()];
        Failure::new(
            format!("the profile {UBUNTUS_PROFILE} denies what /downloads, the low ports and Chromium's own sandbox need"),
            &format!("as root, run `ln -s {profile} {disabled}/` and `apparmor_parser -R {profile}`, and run doctor again for a profile to use instead. Or use Docker with --image"),
        )
    })
}

/// Adds the check `name`, and a note if that Chromium is old. Returns whether it answers.
async fn check_browser(
    report: &mut Report,
    name: &'static str,
    if_failed: Status,
    trial: &Trial,
) -> bool {
    let product = trial.browser().await;
    let age = product.as_deref().ok().and_then(old_browser);
    let answers = report.add(name, if_failed, product.map(|product| format!("{product} answers")));
    if let Some(failure) = age {
        report.add("browser version", Note, Err(failure));
    }
    answers
}

fn old_browser(product: &str) -> Option<Failure> {
    let major: u32 = product.split(['/', '.']).nth(1)?.parse().ok()?;
    (major < OFFICIAL_CHROMIUM - MAX_RELEASES_BEHIND).then(|| {
        Failure::new(
            format!("Chromium {major} is old, and lacks the security fixes of {OFFICIAL_CHROMIUM}"),
            "upgrade it. For the image, run `hb-supervisor image build browser` again, or remove it and run `image pull browser`",
        )
    })
}

async fn check_bubblewrap(report: &mut Report) -> Result<(), Failure> {
    let trial = Trial::new(Vec::new())?;
    let found = trial.sandbox(APPARMOR).await.map_err(|failure| match failure {
        // The usual advice is to run `doctor`, which is no help here.
        Failure::Supervisor { cause, help, .. } if help.contains("doctor") => {
            Failure::new(cause, APPARMOR)
        }
        other => other,
    });
    if report.add("sandbox", Fault, found) {
        report.add("limits", Note, trial.limits().await);
        if check_browser(report, "browser", Note, &trial).await {
            report.add("fonts", Note, trial.fonts().await);
        }
    }
    Ok(())
}

async fn check_cluster(report: &mut Report, options: &ClusterOptions) -> Result<(), Failure> {
    let reached = async {
        let cluster = options.connect().await?;
        cluster.pods_of_runs().await?;
        Ok(format!("the namespace {} at {}", cluster.namespace, cluster.server))
    };
    let image = options.guest_image();
    let flags = [
        format!("--image={}", image.as_deref().unwrap_or_default()),
        "--backend=kubernetes".into(),
    ];
    if report.add("cluster", Fault, reached.await) && report.add("guest image", Fault, image) {
        // The guest's own image will do for the sandbox too.
        let trial = Trial::new([&flags, options.words().as_slice()].concat())?;
        if report.add("pod", Fault, trial.sandbox(SECCOMP_HELP).await) {
            report.add("pod limits", Note, trial.limits().await);
        }
    }
    Ok(())
}

async fn check_engine(report: &mut Report, engine: &Engine) -> Result<(), Failure> {
    report.add("engine", Fault, Ok(format!("{:?} at {}", engine.flavor, engine.endpoint.host)));
    let info = engine.api.info().await.map_err(engine::call_failed);
    report.add(
        "shared folders",
        Note,
        match engine.distance {
            Distance::Near => {
                info.and_then(|info| Isolation::of(engine, &info).access_to_folders())
            }
            Distance::Far => Ok("they are copied, since the engine is on another machine".into()),
        },
    );
    let empty = format!("localhost/hb-doctor:{}", std::process::id());
    let cleaner = Cleaner::start()?;
    cleaner.register(Resource::Image { engine: engine.endpoint.clone(), name: empty.clone() });
    let trial = Trial::new(vec![format!("--image={empty}")])?;
    // 1024 zero bytes are a complete, empty tar archive.
    let found = match build::import(engine, &empty, [0; 1024].as_slice(), async { true }).await {
        Ok(()) => trial.sandbox("use a newer engine").await,
        Err(failure) => Err(failure),
    };
    if report.add("container", Fault, found) {
        report.add("container limits", Note, trial.limits().await);
    }
    images::remove(&engine.api, &empty).await;
    cleaner.dismiss().await;

    let found = BuiltIn::Browser.require(engine).await.map(|image| image.name);
    if report.add("browser image", Note, found) {
        let trial = Trial::new(vec![format!("--image={}", BuiltIn::Browser.alias())])?;
        check_browser(report, "container browser", Fault, &trial).await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_browser_far_behind_is_old() {
        let old = old_browser("HeadlessChrome/148.0.7778.96").unwrap();
        assert!(old.to_string().contains("Chromium 148 is old"));
        assert!(old_browser(&format!("Chrome/{}.0.1.2", OFFICIAL_CHROMIUM - 2)).is_none());
        assert!(old_browser("Chrome").is_none());
    }

    #[test]
    fn ubuntus_profile_is_named_until_it_is_disabled() {
        let folder = tempfile::tempdir().unwrap();
        let profiles = folder.path();
        assert!(restriction_by_apparmor(profiles).is_none());
        std::fs::write(profiles.join(UBUNTUS_PROFILE), "").unwrap();
        assert!(restriction_by_apparmor(profiles).is_some());
        std::fs::create_dir(profiles.join("disable")).unwrap();
        std::os::unix::fs::symlink(
            profiles.join(UBUNTUS_PROFILE),
            profiles.join("disable").join(UBUNTUS_PROFILE),
        )
        .unwrap();
        assert!(restriction_by_apparmor(profiles).is_none());
    }
}
