//! Parses a policy and a request into types, and decides. There is no I/O here, and no clock:
//! the caller says what time it is.
//!
//! Each step yields a value that only that step can make, so whoever holds a [`Permit`] knows that
//! the name and every address were judged.
//!
//! ```
//! use std::time::SystemTime;
//!
//! use hb_policy::{Machine, Policy, Request, Ruling, Target};
//!
//! let policy = Policy::parse(br#"read_only = ["example.org"]"#)?;
//! let target = Target::parse("https://example.org/order")?;
//! let request = Request::new("POST", target, [], true)?;
//!
//! let Ruling::Proceed(cleared) = policy.judge(&request, SystemTime::now()) else { panic!() };
//! assert!(cleared.must_hold());
//! assert!(policy.permit(&cleared, &["10.0.0.1".parse()?], &Machine::default()).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod advice;
mod apps;
mod body;
mod builder;
mod condition;
mod entry;
mod error;
mod explain;
mod field_values;
mod file;
mod fixed;
#[doc(hidden)]
pub mod git;
mod graphql;
mod host;
mod inert;
mod inference;
mod judge;
mod layer;
mod limits;
mod lint;
#[doc(hidden)]
pub mod mask;
mod matching;
mod method;
#[doc(hidden)]
pub mod multipart;
mod parent;
mod path;
mod pattern;
mod permit;
mod piece;
mod policy;
mod preset;
mod probe;
mod ranges;
mod request;
mod rule;
mod scheme;
mod secret;
#[doc(hidden)]
pub mod secret_files;
mod shape;
mod site;
mod statements;
mod target;
mod tcp;
mod text;
mod tier;
mod tools;
mod verdict;

pub use advice::{Advice, Edit};
pub use apps::{App, AppRuling, AppTier, AppUse};
pub use builder::PolicyBuilder;
pub use entry::Basis;
pub use error::PolicyError;
pub use explain::Explanation;
pub use file::MAX_POLICY_BYTES;
pub use host::{Authority, Host};
pub use inert::inert;
pub use judge::{Cleared, Question, Ruling};
pub use limits::Limits;
pub use lint::Finding;
pub use mask::{Keep, MASK, mask_url};
pub use parent::Parent;
pub use pattern::WritePattern;
pub use permit::{Machine, Permit};
pub use policy::Policy;
pub use preset::{preset_names, preset_text};
pub use probe::Probe;
pub use request::Request;
pub use scheme::Scheme;
pub use secret::{Secret, SecretSource};
pub use shape::Shape;
pub use target::Target;
pub use tier::{Tier, Unlisted};
pub use tools::Tools;
pub use verdict::{Denial, Reason, Verdict};

// These serve hb's own programs. They are no part of the library's interface.
#[doc(hidden)]
pub use {
    host::is_web_port,
    piece::{Piece, next_piece},
    request::is_judged_header,
    site::canonical_site,
    statements::{Listing, ListingKind},
    tcp::tcp_entry_for,
    text::{DecodeError, decode_text, strip_bom},
};

/// A commented policy to start from.
pub const STARTER: &str = include_str!("../starter.toml");

/// The JSON Schema of a policy file, for editors.
pub const SCHEMA: &str = include_str!("../hb-policy.schema.json");
