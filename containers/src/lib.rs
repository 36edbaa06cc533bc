//! What `hb-supervisor` puts inside a sandbox: the guest, its link, the browser and the seccomp profile.
//!
//! This crate serves `hb-supervisor` of the same version, and has no interface for other programs.

#[doc(hidden)]
pub mod browser;
#[doc(hidden)]
pub mod desktop;
#[doc(hidden)]
pub mod downloads;
#[doc(hidden)]
pub mod folders;
#[doc(hidden)]
pub mod guest;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod link;
#[doc(hidden)]
pub mod message;
#[doc(hidden)]
pub mod seccomp;
