//! Reads the properties of windows.

use x11rb_protocol::protocol::xproto::{GetPropertyReply, GetPropertyRequest};

/// A request for the first 16 KiB of a property.
pub(crate) fn request(window: u32, property: u32) -> GetPropertyRequest {
    GetPropertyRequest { window, property, long_length: 4096, ..Default::default() }
}

/// A missing property reads as empty.
pub(crate) fn text(reply: &Option<GetPropertyReply>) -> String {
    reply.as_ref().map(|reply| String::from_utf8_lossy(&reply.value).into()).unwrap_or_default()
}

/// The first number of a property, such as a window's id.
pub(crate) fn number(reply: &GetPropertyReply) -> Option<u32> {
    reply.value32()?.next()
}
