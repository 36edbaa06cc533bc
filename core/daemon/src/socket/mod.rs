//! The Unix socket on which the command line and the MCP server reach the daemon.

mod clients;
mod listener;

pub(crate) use self::clients::Clients;
pub(crate) use self::listener::Listener;
