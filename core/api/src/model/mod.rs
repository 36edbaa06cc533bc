//! The settings of hb's own model that the client and the daemon both need.

mod endpoint;
mod price;

pub use self::endpoint::{API_KEY_VARIABLE, Endpoint, HttpsProxy};
pub use self::price::Price;
