//! The `hb-proxy` command.

fn main() -> std::process::ExitCode {
    hb_proxy::cli::main()
}
