//! The `hb-supervisor` command.

fn main() -> std::process::ExitCode {
    hb_supervisor::main()
}
