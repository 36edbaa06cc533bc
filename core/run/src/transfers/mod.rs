//! Files that cross the sandbox's boundary.

mod downloads;
mod uploads;

pub(crate) use self::downloads::Downloads;
pub(crate) use self::uploads::Upload;
