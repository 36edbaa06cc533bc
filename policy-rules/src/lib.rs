//! Parses a policy and a request into types, and decides. There is no I/O here, and no clock.
//!
//! Each step yields a value that only that step can make, so whoever holds a [`Permit`] knows that
//! the name and every address were judged.
//!
//! ```
//! use hb_policy::{Machine, Policy, Request, Ruling, Target};
//!
//! let policy = Policy::parse(br#"read_only = ["example.org"]"#)?;
//! let target = Target::parse("https://example.org/order")?;
//! let request = Request::new("POST", target, [], true)?;
//!
//! let Ruling::Proceed(cleared) = policy.judge(&request) else { panic!() };
//! assert!(cleared.must_hold());
//! assert!(policy.permit(&cleared, &["10.0.0.1".parse()?], &Machine::default()).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod explain;
mod file;
mod host;
mod index;
mod inert;
mod judge;
mod permit;
mod policy;
mod ranges;
mod request;
mod site;
mod target;
mod verdict;

pub use explain::Explanation;
pub use file::{MAX_POLICY_BYTES, PolicyError};
pub use host::{Authority, Host};
pub use inert::inert;
pub use judge::{Cleared, Question, Ruling};
pub use permit::{Machine, Permit};
pub use policy::{Limits, Policy, Tier};
pub use request::Request;
pub use target::{Scheme, Target};
pub use verdict::{Basis, Denial, Reason, Verdict};
