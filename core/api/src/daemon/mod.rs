//! The daemon's own replies, and its messages to the card page.
