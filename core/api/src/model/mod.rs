//! The settings of hb's own model that the client and the daemon both need.

mod endpoint;
mod price;

pub use self::endpoint::{Endpoint, HttpsProxy, SECRET_VARIABLES};
pub use self::price::Price;
