//! The image of a desktop.

/// Podman finds an imported image only by a full name.
pub const BUILT_IMAGE: &str = "localhost/hb-desktop:latest";

/// The packages that it has in addition to the browser's.
pub const DEBIAN_PACKAGES: &[&str] = &[
    // The X server, the window manager, and the viewer for the card page.
    "tigervnc-standalone-server",
    "openbox",
    "novnc",
    // The apps.
    "chromium",
    "galculator",
    "mousepad",
    // Input methods for Japanese, Korean and Chinese, and the bus on which apps reach them.
    "dbus-daemon",
    "fcitx5",
    "fcitx5-chewing",
    "fcitx5-frontend-gtk3",
    "fcitx5-hangul",
    "fcitx5-mozc",
];
