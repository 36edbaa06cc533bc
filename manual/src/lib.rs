//! The commands `completions` and `man`, which each of hb's programs has. Nothing here is an interface for other programs.
#![doc(hidden)]

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Command, Subcommand};
use clap_complete::Shell;

/// To be flattened into a program's commands.
#[derive(Subcommand)]
pub enum Manual {
    /// Print the script that completes this program's commands in a shell
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Write a man page for each of this program's commands
    Man {
        /// Where to, such as ~/.local/share/man/man1. It is made if need be
        folder: PathBuf,
    },
}

impl Manual {
    /// Runs the command for `program`.
    pub fn run(&self, program: Command) -> ExitCode {
        let name = program.get_name().to_owned();
        match self.write(program, &name) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                let _ = writeln!(
                    io::stderr(),
                    "{name}: cannot write the output: {error}\n  help: choose a location that you can write to"
                );
                ExitCode::FAILURE
            }
            _ => ExitCode::SUCCESS,
        }
    }

    fn write(&self, mut program: Command, name: &str) -> io::Result<()> {
        match self {
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut program, name, &mut script);
                // For bash, clap_complete spells a program's name in two ways if that has a hyphen.
                let [wrong, right] =
                    ["__subcmd__", "__"].map(|separator| name.replace('-', separator));
                let script = String::from_utf8_lossy(&script);
                let script = if *shell == Shell::Bash {
                    script.replace(&wrong, &right)
                } else {
                    script.into()
                };
                io::stdout().write_all(script.as_bytes())
            }
            Self::Man { folder } => {
                std::fs::create_dir_all(folder)?;
                clap_mangen::generate_to(program, folder)
            }
        }
    }
}
