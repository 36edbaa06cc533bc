//! `hb-supervisor image`: builds, pulls and names the built-in images.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use hb_policy::inert;

use super::{print, print_json};
use crate::engine::image_name::ImageName;
use crate::engine::images::BuiltIn;
use crate::engine::{Engine, build, pull};
use crate::failure::Failure;
use crate::guest_program;

#[derive(clap::Subcommand)]
pub(super) enum ImageCommand {
    /// Build an image, with no registry. `browser` and `desktop` come from Debian's packages, and need mmdebstrap
    Build {
        #[command(flatten)]
        args: ImageArgs,
        /// Additional Debian packages, separated by commas
        #[arg(long, value_name = "PACKAGES", value_delimiter = ',', value_parser = parse_package)]
        with: Vec<String>,
        /// Add Node and this node_modules folder, whose Playwright Test serves projects that have none
        #[arg(long, value_name = "FOLDER", value_parser = parse_modules)]
        playwright: Option<PathBuf>,
        /// For `guest`: the image's name
        #[arg(long, value_name = "NAME", requires = "archive", required_if_eq("image", "guest"))]
        tag: Option<String>,
        /// For `guest`: the file to write, in the format of `docker save`. No engine is needed
        #[arg(long, value_name = "FILE", requires = "tag", conflicts_with_all = ["with", "playwright"])]
        archive: Option<PathBuf>,
    },
    /// Pull Playwright's official image, to use as the browser image
    Pull(ImageArgs),
    /// Name the image that `--image browser` or `--image desktop` runs. The status is 1 if there is none
    Show(ImageArgs),
}

#[derive(clap::Args)]
pub(super) struct ImageArgs {
    image: Kind,
    /// Print the image's name as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Browser,
    Desktop,
    Guest,
}

impl ImageCommand {
    pub(super) async fn run(&self) -> Result<u8, Failure> {
        let (Self::Build { args, .. } | Self::Pull(args) | Self::Show(args)) = self;
        let image = match (args.image, self) {
            (Kind::Guest, Self::Build { tag: Some(tag), archive: Some(file), .. }) => {
                return build_guest(tag, file, args.json);
            }
            (Kind::Guest, _) | (_, Self::Build { tag: Some(_), .. }) => {
                let cause = "only the guest image is written to a file, and it is on no engine";
                return Err(Failure::new(
                    cause,
                    "run `image build guest --tag NAME --archive FILE`",
                ));
            }
            (Kind::Browser, _) => BuiltIn::Browser,
            (Kind::Desktop, _) => BuiltIn::Desktop,
        };
        let engine = Engine::connect().await?;
        let added = match self {
            Self::Build { with, playwright, .. } => {
                let name = image.built_name();
                let mut packages = image.debian_packages();
                packages.extend(with.iter().map(String::as_str));
                build::from_debian(&engine, &name, &packages, playwright.as_deref()).await?;
                Some(name)
            }
            Self::Pull(_) => {
                let name = image.published_name()?;
                pull::pull(&engine, &name).await?;
                Some(name)
            }
            Self::Show(_) => None,
        };
        let alias = image.alias();
        let in_use = image.require(&engine).await?.name;
        if args.json {
            print_json(&BTreeMap::from([
                ("image", added.as_ref().unwrap_or(&in_use)),
                (alias, &in_use),
            ]));
        } else if let Some(added) = added {
            print(&format!(
                "{} is ready. `--image {alias}` now runs {}.\n",
                inert(&added),
                inert(&in_use)
            ));
        } else {
            print(&format!("{}\n", inert(&in_use)));
        }
        Ok(0)
    }
}

fn build_guest(tag: &str, file: &Path, as_json: bool) -> Result<u8, Failure> {
    let ImageName { repository, tag } = ImageName::parse(tag)?;
    let name = format!("{repository}:{tag}");
    let written = guest_program::image(&guest_program::read()?, &name)
        .and_then(|image| std::fs::write(file, image));
    written.map_err(|error| {
        Failure::new(format!("cannot write {}: {error}", file.display()), "check --archive")
    })?;
    if as_json {
        print_json(&BTreeMap::from([("image", name)]));
    } else {
        let file = inert(&file.to_string_lossy());
        print(&format!(
            "{file} has the image {}. Push it where the cluster can pull it.\n",
            inert(&name)
        ));
    }
    Ok(0)
}

/// mmdebstrap would interpret other text as a file or a pattern.
fn parse_package(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_name = name.bytes().next().is_some_and(is_plain)
        && name.bytes().all(|byte| is_plain(byte) || b"+-.".contains(&byte));
    is_name.then(|| name.into()).ok_or("write the names of Debian packages, as in git,python3")
}

fn parse_modules(text: &str) -> Result<PathBuf, &'static str> {
    let has = |name: &&str| Path::new(text).join(name).join("cli.js").is_file();
    let is_one = ["@playwright/test", "playwright"].iter().any(has);
    is_one.then(|| text.into()).ok_or("name a node_modules folder that has @playwright/test")
}
