//! The flags of `run` that set resource limits, and their defaults.

use std::time::Duration;

use crate::spec::{Limit, Limits};

const DEFAULT_MEMORY_BYTES: u64 = 4 << 30;
const DEFAULT_CPUS: f64 = 4.0;
const DEFAULT_PIDS: u64 = 4096;
const DEFAULT_TIME: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct LimitArgs {
    /// Memory limit, as in 512m or 2g, or none [default: 4g, or half of this machine's]
    #[arg(long, value_name = "SIZE", value_parser = or_none(|text| parse_size(text, 16)))]
    memory: Option<Limit<u64>>,
    /// CPU limit, as in 0.5, or none [default: 4]
    #[arg(long, value_name = "N", value_parser = or_none(parse_cpus))]
    cpus: Option<Limit<f64>>,
    /// Limit on processes and threads, or none [default: 4096]
    #[arg(long, value_name = "N", value_parser = or_none(parse_pids))]
    pids: Option<Limit<u64>>,
    /// The size of each writable folder, and the limit on what is saved to --out
    #[arg(long, value_name = "SIZE", default_value = "1g", value_parser = |text: &str| parse_size(text, 1))]
    scratch: u64,
    /// End the run after this long, with status 124, or none [default: 86400]
    #[arg(long, value_name = "SECONDS", value_parser = or_none(parse_seconds))]
    timeout: Option<Limit<Duration>>,
}

impl LimitArgs {
    pub(super) fn with_defaults(&self) -> Limits {
        let machine = rustix::system::sysinfo();
        let half_of_ram = machine.totalram * u64::from(machine.mem_unit) / 2;
        Limits {
            memory_bytes: self
                .memory
                .unwrap_or(Limit::Default(DEFAULT_MEMORY_BYTES.min(half_of_ram))),
            cpus: self.cpus.unwrap_or(Limit::Default(DEFAULT_CPUS)),
            pids: self.pids.unwrap_or(Limit::Default(DEFAULT_PIDS)),
            scratch_bytes: self.scratch,
            time: self.timeout.map_or(Some(DEFAULT_TIME), Limit::value),
        }
    }
}

fn or_none<T>(
    parse: impl Fn(&str) -> Result<T, String> + Clone,
) -> impl Fn(&str) -> Result<Limit<T>, String> + Clone {
    move |text| match text.trim() {
        text if text.eq_ignore_ascii_case("none") => Ok(Limit::Unlimited),
        text => parse(text).map(Limit::Requested).map_err(|rule| format!("{rule}. Or write none")),
    }
}

fn parse_size(text: &str, min_mib: u64) -> Result<u64, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim()).ok();
    size.filter(|size| (min_mib << 20..=1 << 50).contains(size)).ok_or_else(|| {
        format!("write a size of at least {min_mib}m with its unit, as in 512m or 2g")
    })
}

fn parse_cpus(text: &str) -> Result<f64, String> {
    let cpus = text.parse().ok().filter(|cpus| (0.01..1e6).contains(cpus));
    cpus.ok_or("write a number of at least 0.01, as in 0.5 or 2".into())
}

fn parse_pids(text: &str) -> Result<u64, String> {
    let pids = text.parse().ok().filter(|pids| (1..=4_000_000).contains(pids));
    pids.ok_or("write a whole number from 1 to 4000000".into())
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero())
        .ok_or("write a number of seconds above zero, with no unit".into())
}
