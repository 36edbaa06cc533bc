//! Keeps what a logged-in browser has read from reaching other sites.
//!
//! Once a run may have a login, the user is asked each time that the agent would send something to
//! a site that is neither the login's nor listed in the policy. Earlier approvals do not count.

mod guard;
mod sites;

pub use self::guard::LoginGuard;
