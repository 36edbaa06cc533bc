//! The browser in a sandbox: its launcher, and the images that have one.

/// The launcher's path in every sandbox.
pub const LAUNCHER: &str = "/run/hb/bin/hb-browser";

pub(crate) const LAUNCHER_SCRIPT: &str = include_str!("browser.sh");

/// The image that Playwright's makers publish.
pub const OFFICIAL_IMAGE: &str = "mcr.microsoft.com/playwright:v1.66.1-noble";

/// The major version of the Chromium in that image.
pub const OFFICIAL_CHROMIUM: u32 = 161;

/// The name of the image that is built from Debian's packages. Podman finds an imported one only by a full name.
pub const BUILT_IMAGE: &str = "localhost/hb-browser:latest";

pub const DEBIAN_SUITE: &str = "bookworm";

pub const DEBIAN_PACKAGES: &[&str] = &[
    "ca-certificates",
    "chromium-headless-shell",
    "curl",
    "fontconfig",
    "fonts-liberation",
    "fonts-noto-cjk",
    "fonts-noto-color-emoji",
];
