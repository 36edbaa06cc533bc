//! Finds a run's image, and what `browser` and `desktop` stand for. Also `hb-supervisor image`.

mod build;
mod pull;

use std::path::PathBuf;

use bollard::errors::Error;
use bollard::query_parameters::RemoveImageOptions;
use hb_guest::browser::{BUILT_IMAGE, OFFICIAL_IMAGE};
use hb_guest::desktop;
use hb_policy::inert;

pub(crate) use self::build::import;
use crate::engine::{Engine, failed};
use crate::failure::Failure;

pub(crate) const BROWSER: &str = "browser";
const DESKTOP: &str = "desktop";

const HOW_TO_GET: &str = "run `hb-supervisor image pull browser`, or with no registry \
    `hb-supervisor image build browser`";

const HOW_TO_BUILD: &str = "run `hb-supervisor image build desktop`";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make the image from Debian's packages, with no registry. It needs mmdebstrap
    Build {
        #[command(flatten)]
        which: Which,
        /// Further Debian packages, separated by commas
        #[arg(long, value_name = "PACKAGES", value_delimiter = ',', value_parser = build::parse_package)]
        with: Vec<String>,
        /// Add Node and this node_modules folder, whose Playwright Test serves projects that have none
        #[arg(long, value_name = "FOLDER", value_parser = build::parse_modules)]
        playwright: Option<PathBuf>,
    },
    /// Fetch Playwright's official image, as the browser's
    Pull(Which),
    /// Name the image that `--image browser` or `--image desktop` runs. The status is 1 if there is none
    Show(Which),
}

#[derive(clap::Args)]
pub(crate) struct Which {
    #[arg(value_parser = [BROWSER, DESKTOP])]
    image: String,
    /// Print the image's name as JSON
    #[arg(long)]
    json: bool,
}

/// An image that the engine has.
pub(crate) struct Image {
    pub(crate) name: String,
    pub(crate) env: Vec<String>,
    pub(crate) volumes: Vec<String>,
}

impl Command {
    pub(crate) async fn run(&self) -> Result<u8, Failure> {
        let engine = Engine::connect().await?;
        let (Self::Build { which, .. } | Self::Pull(which) | Self::Show(which)) = self;
        let (kind, is_desktop) = (&which.image, which.image == DESKTOP);
        let in_use = async || match is_desktop {
            true => find(&engine, &desktop_name()).await?.ok_or_else(no_desktop),
            false => browser(&engine).await?.ok_or_else(no_browser),
        };
        let name = match self {
            Self::Build { with, playwright, .. } => {
                let (name, own) = match is_desktop {
                    true => (desktop_name(), desktop::DEBIAN_PACKAGES),
                    false => (chosen().unwrap_or(BUILT_IMAGE.into()), &[][..]),
                };
                let more: Vec<_> =
                    own.iter().copied().chain(with.iter().map(String::as_str)).collect();
                build::from_debian(&engine, &name, &more, playwright.as_deref())
                    .await
                    .map(|()| name)?
            }
            Self::Pull(_) if is_desktop => {
                return Err(Failure::new("no desktop image is published", HOW_TO_BUILD));
            }
            Self::Pull(_) => {
                let name = chosen().unwrap_or(OFFICIAL_IMAGE.into());
                pull::fetch(&engine, &name).await.map(|()| name)?
            }
            Self::Show(_) => in_use().await?.name,
        };
        let used = in_use().await?.name;
        crate::cli::print(&if which.json {
            format!("{}\n", serde_json::json!({ "image": name, kind: used }))
        } else if matches!(self, Self::Show(_)) {
            format!("{}\n", inert(&name))
        } else {
            format!("{} is ready. `--image {kind}` now runs {}.\n", inert(&name), inert(&used))
        });
        Ok(0)
    }
}

/// The only image that a run fetches is the browser's, and only once the person has agreed.
pub(crate) async fn for_run(engine: &Engine, name: &str) -> Result<Image, Failure> {
    if name == DESKTOP {
        return find(engine, &desktop_name()).await?.ok_or_else(no_desktop);
    }
    let mut name = name.to_owned();
    if name == BROWSER {
        if let Some(image) = browser(engine).await? {
            return Ok(image);
        }
        name = chosen().unwrap_or(OFFICIAL_IMAGE.into());
        if !pull::is_agreed(&name).await {
            return Err(no_browser());
        }
        pull::fetch(engine, &name).await?;
    }
    find(engine, &name).await?.ok_or_else(|| {
        Failure::new(
            format!("the engine has no image {name}"),
            "check the name with `docker images`, or fetch it first with `docker pull`",
        )
    })
}

/// The one that the person has named, else the one that was built here, else the official one.
pub(crate) async fn browser(engine: &Engine) -> Result<Option<Image>, Failure> {
    if let Some(name) = chosen() {
        return find(engine, &name).await;
    }
    match find(engine, BUILT_IMAGE).await? {
        None => find(engine, OFFICIAL_IMAGE).await,
        built => Ok(built),
    }
}

pub(crate) fn no_browser() -> Failure {
    let named = chosen().map(|name| format!(": HB_BROWSER_IMAGE names {name}")).unwrap_or_default();
    Failure::new(format!("there is no browser image yet{named}"), HOW_TO_GET)
}

pub(crate) async fn remove(api: &bollard::Docker, name: &str) {
    let options = RemoveImageOptions { force: true, ..Default::default() };
    let _ = api.remove_image(name, Some(options), None).await;
}

fn chosen() -> Option<String> {
    crate::engine::variable("HB_BROWSER_IMAGE")
}

fn desktop_name() -> String {
    crate::engine::variable("HB_DESKTOP_IMAGE").unwrap_or(desktop::BUILT_IMAGE.into())
}

fn no_desktop() -> Failure {
    Failure::new(
        format!("there is no desktop image yet, by the name {}", desktop_name()),
        HOW_TO_BUILD,
    )
}

async fn find(engine: &Engine, name: &str) -> Result<Option<Image>, Failure> {
    check_name(name)?;
    match engine.api.inspect_image(name).await {
        Ok(found) => {
            let config = found.config.unwrap_or_default();
            let (env, volumes) =
                (config.env.unwrap_or_default(), config.volumes.unwrap_or_default());
            Ok(Some(Image { name: name.into(), env, volumes }))
        }
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        Err(error) => Err(failed(error)),
    }
}

/// A name becomes part of a URL's path.
fn check_name(name: &str) -> Result<(), Failure> {
    let is_step = |step: &str| {
        step.starts_with(|first: char| first.is_ascii_alphanumeric())
            && step.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:@".contains(&byte))
    };
    if name.split('/').all(is_step) {
        return Ok(());
    }
    Err(Failure::new(format!("\"{name:.200}\" is no name of an image"), "write NAME or NAME:TAG"))
}

/// With no tag, an engine would fetch them all.
fn name_and_tag(image: &str) -> (&str, &str) {
    let tagged = image.split_once('@').or(image.rsplit_once(':'));
    tagged.filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, "latest"))
}
