//! `hb op schedule`.

mod command;
mod unit;

pub(crate) use hb_store::legacy::schedule::*;

pub(crate) use self::command::{ScheduleCommand, carry_out};
