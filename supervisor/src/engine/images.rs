//! Finds a run's image, including the ones that `browser` and `desktop` stand for.

use bollard::errors::Error;
use bollard::query_parameters::RemoveImageOptions;
use hb_guest::{browser, desktop};

use super::image_name::ImageName;
use super::{Engine, call_failed, env_value, pull};
use crate::failure::Failure;

/// An image that the engine has.
pub(crate) struct Image {
    pub(crate) name: String,
    pub(crate) volumes: Vec<String>,
}

/// The images that hb knows by a short name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BuiltIn {
    Browser,
    Desktop,
}

const HOW_TO_GET_BROWSER: &str = "run `hb-supervisor image pull browser`, or with no registry \
    `hb-supervisor image build browser`";

const HOW_TO_GET_DESKTOP: &str = "run `hb-supervisor image build desktop`";

impl BuiltIn {
    pub(crate) const ALL: [Self; 2] = [Self::Browser, Self::Desktop];

    pub(crate) fn from_alias(alias: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|image| image.alias() == alias)
    }

    /// The name that `--image` takes.
    pub(crate) fn alias(self) -> &'static str {
        match self {
            Self::Browser => "browser",
            Self::Desktop => "desktop",
        }
    }

    /// The name that the image gets when it is built on this machine.
    pub(crate) fn built_name(self) -> String {
        self.name_from_env().unwrap_or_else(|| match self {
            Self::Browser => browser::BUILT_IMAGE.into(),
            Self::Desktop => desktop::BUILT_IMAGE.into(),
        })
    }

    /// The name for a cluster, which hb cannot ask what it has.
    pub(crate) fn name_in_cluster(self) -> String {
        self.published_name().unwrap_or_else(|_| self.built_name())
    }

    /// The name to pull it by.
    pub(crate) fn published_name(self) -> Result<String, Failure> {
        match self {
            Self::Browser => Ok(self.name_from_env().unwrap_or(browser::OFFICIAL_IMAGE.into())),
            Self::Desktop => Err(Failure::new("no desktop image is published", HOW_TO_GET_DESKTOP)),
        }
    }

    pub(crate) fn debian_packages(self) -> Vec<&'static str> {
        match self {
            Self::Browser => browser::DEBIAN_PACKAGES.into(),
            Self::Desktop => [browser::DEBIAN_PACKAGES, desktop::DEBIAN_PACKAGES].concat(),
        }
    }

    /// The image that the alias stands for, which must already be on the engine.
    pub(crate) async fn require(self, engine: &Engine) -> Result<Image, Failure> {
        self.find(engine).await?.ok_or_else(|| self.missing())
    }

    /// The image that the environment names, or else the built one, or else the published one.
    async fn find(self, engine: &Engine) -> Result<Option<Image>, Failure> {
        let built = self.built_name();
        match (find(engine, &built).await?, self.published_name()) {
            (None, Ok(published)) if published != built => find(engine, &published).await,
            (found, _) => Ok(found),
        }
    }

    fn name_from_env(self) -> Option<String> {
        env_value(match self {
            Self::Browser => "HB_BROWSER_IMAGE",
            Self::Desktop => "HB_DESKTOP_IMAGE",
        })
    }

    fn missing(self) -> Failure {
        match (self, self.name_from_env()) {
            (Self::Browser, None) => {
                Failure::new("there is no browser image yet", HOW_TO_GET_BROWSER)
            }
            (Self::Browser, Some(name)) => Failure::new(
                format!("there is no browser image yet: HB_BROWSER_IMAGE names {name}"),
                HOW_TO_GET_BROWSER,
            ),
            (Self::Desktop, _) => Failure::new(
                format!("there is no desktop image yet, by the name {}", self.built_name()),
                HOW_TO_GET_DESKTOP,
            ),
        }
    }
}

/// Finds the image for `--image name`. A run pulls only the browser's, and only if the user agrees.
pub(crate) async fn for_run(engine: &Engine, name: &str) -> Result<Image, Failure> {
    let mut name = name.to_owned();
    if let Some(built_in) = BuiltIn::from_alias(&name) {
        if let Some(image) = built_in.find(engine).await? {
            return Ok(image);
        }
        name = built_in.published_name().map_err(|_| built_in.missing())?;
        if !pull::confirm(&name).await {
            return Err(built_in.missing());
        }
        pull::pull(engine, &name).await?;
    }
    find(engine, &name).await?.ok_or_else(|| {
        Failure::new(
            format!("the engine has no image {name}"),
            "check the name with `docker images`, or fetch it first with `docker pull`",
        )
    })
}

pub(crate) async fn remove(api: &bollard::Docker, name: &str) {
    let options = RemoveImageOptions { force: true, ..Default::default() };
    let _ = api.remove_image(name, Some(options), None).await;
}

async fn find(engine: &Engine, name: &str) -> Result<Option<Image>, Failure> {
    ImageName::parse(name)?;
    match engine.api.inspect_image(name).await {
        Ok(found) => {
            let config = found.config.unwrap_or_default();
            Ok(Some(Image { name: name.into(), volumes: config.volumes.unwrap_or_default() }))
        }
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        Err(error) => Err(call_failed(error)),
    }
}
