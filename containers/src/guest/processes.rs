//! Starts the workload and `exec` processes, reaps children, and kills whatever remains at the end.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use pty_process::blocking::Pty;
use rustix::io::{Errno, ioctl_fionbio};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::termios::tcgetpgrp;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};

use super::environment::Environment;
use super::relay;
use super::unfinished::Unfinished;
use crate::link::Stream;
use crate::message::{
    self, Instruction, MAX_INSTRUCTION_BYTES, Report, Start, StartError, TerminalSize,
};

pub(super) struct Processes {
    environment: Environment,
    oom_score: Option<File>,
    /// The run's stderr, which all processes share. It is closed when the workload exits.
    stderr: RefCell<Option<PipeWriter>>,
    /// `None` if the downloads are not being saved.
    unfinished: Option<RefCell<Unfinished>>,
}

pub(super) struct Workload {
    pid: Pid,
    terminal: Option<Pty>,
}

impl Processes {
    pub(super) fn start(
        environment: Environment,
        oom_score: Option<File>,
        start: &Start,
        [stdin, stdout, stderr]: [Stream; 3],
    ) -> Result<(Self, Workload), StartError> {
        let spawn = || {
            let (errors, shared) = io::pipe()?;
            tokio::spawn(relay(pipe_from(errors.into())?, stderr));
            let unfinished = start.needs_downloads.then(RefCell::default);
            let processes =
                Self { environment, oom_score, stderr: Some(shared).into(), unfinished };
            let workload = match start.terminal {
                Some(size) => processes.spawn_on_terminal(&start.argv, size, stdin, stdout)?,
                None => {
                    let (pid, to, from) = processes.spawn_on_pipes(&start.argv)?;
                    tokio::spawn(relay(stdin, to));
                    tokio::spawn(relay(from, stdout));
                    Workload { pid, terminal: None }
                }
            };
            Ok((processes, workload))
        };
        let started = spawn().map_err(|error| cannot_run(&start.argv, &error))?;
        // Raised only after the workload has started, so that it inherits the usual limit.
        let maximum = process::getrlimit(Resource::Nofile).maximum;
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        Ok(started)
    }

    /// Starts the command that `stream` names, with the rest of the stream as its stdin and stdout.
    pub(super) async fn exec(&self, mut stream: Stream) -> io::Result<()> {
        let argv: Vec<OsString> = message::receive(&mut stream, MAX_INSTRUCTION_BYTES).await?;
        match self.spawn_on_pipes(&argv) {
            Ok((_, stdin, stdout)) => {
                message::send(&mut stream, &Report::Started).await?;
                let (from, to) = tokio::io::split(stream);
                let (fed, drained) = tokio::join!(relay(from, stdin), relay(stdout, to));
                fed.and(drained)
            }
            Err(error) => {
                message::send(&mut stream, &Report::Failed(cannot_run(&argv, &error))).await
            }
        }
    }

    /// Records the downloads that `instruction` is about to interrupt.
    pub(super) fn note_interrupted_downloads(&self, instruction: &Instruction) {
        let Some(unfinished) = &self.unfinished else { return };
        match instruction {
            // Stop all processes first, so that none opens a file between the check and the kill.
            Instruction::Kill => signal_all(Signal::STOP),
            Instruction::SignalGroup(_) => {}
            _ => return,
        }
        unfinished.borrow_mut().note_open_files();
    }

    /// The incomplete downloads. Call it after all processes have exited.
    pub(super) fn unfinished(&self) -> Unfinished {
        let mut unfinished = self.unfinished.as_ref().map(RefCell::take).unwrap_or_default();
        unfinished.note_file_that_did_not_fit();
        unfinished
    }

    /// Kills every process but the guest, and waits until all have gone.
    pub(super) async fn end_all(&self) -> io::Result<()> {
        self.stderr.take();
        self.note_interrupted_downloads(&Instruction::Kill);
        signal_all(Signal::KILL);
        reap_until(None).await.map(drop)
    }

    fn spawn_on_pipes(&self, argv: &[OsString]) -> io::Result<(Pid, pipe::Sender, pipe::Receiver)> {
        let stderr = self.stderr.borrow().as_ref().ok_or(io::ErrorKind::BrokenPipe)?.try_clone()?;
        let (stdin, stdout) = (io::pipe()?, io::pipe()?);
        let pid = self.spawn(argv, |mut command| {
            command.stdin(stdin.0).stdout(stdout.1).stderr(stderr).process_group(0).spawn()
        })?;
        Ok((pid, pipe_to(stdin.1.into())?, pipe_from(stdout.0.into())?))
    }

    fn spawn_on_terminal(
        &self,
        argv: &[OsString],
        size: TerminalSize,
        mut stdin: Stream,
        mut stdout: Stream,
    ) -> io::Result<Workload> {
        let plain = |error| match error {
            pty_process::Error::Io(error) => error,
            other => io::Error::other(other),
        };
        let (terminal, device) = pty_process::blocking::open().map_err(plain)?;
        resize(&terminal, size);
        let pid = self.spawn(argv, |command| {
            pty_process::blocking::Command::from(command).spawn(device).map_err(plain)
        })?;
        let mut keys = pipe_to(rustix::io::fcntl_dupfd_cloexec(&terminal, 0)?)?;
        let screen = pipe_from(rustix::io::fcntl_dupfd_cloexec(&terminal, 0)?)?;
        tokio::spawn(async move {
            let _ = tokio::io::copy(&mut stdin, &mut keys).await;
            // A terminal signals end of input by Ctrl-D, which ends only one read, so it is
            // repeated.
            while keys.write_u8(4).await.is_ok() {
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        });
        tokio::spawn(async move {
            // When the last process closes the terminal, a read fails instead of returning end of
            // file.
            let _ = relay(screen, &mut stdout).await;
            stdout.shutdown().await
        });
        Ok(Workload { pid, terminal: Some(terminal) })
    }

    /// Spawns a child with the highest OOM score, so that the kernel kills it before the guest or
    /// the host's programs. The child inherits the score, so it is raised just for the spawn.
    fn spawn(
        &self,
        argv: &[OsString],
        spawn: impl FnOnce(Command) -> io::Result<Child>,
    ) -> io::Result<Pid> {
        let mut own = [0; 8];
        let length = self.oom_score.as_ref().and_then(|file| file.read_at(&mut own, 0).ok());
        let set = |score| self.oom_score.as_ref().map(|file| file.write_at(score, 0));
        set(b"1000".as_slice());
        let child = spawn(self.environment.command(argv));
        set(own.get(..length.unwrap_or(0)).unwrap_or_default());
        Ok(Pid::from_child(&child?))
    }
}

impl Workload {
    pub(super) fn apply(&self, instruction: Instruction) {
        let send = |to: fn(Pid, Signal) -> rustix::io::Result<()>, pid, number| {
            let _ = Signal::from_named_raw(number).map(|signal| to(pid, signal));
        };
        match instruction {
            Instruction::Signal(number) => send(process::kill_process, self.pid, number),
            Instruction::SignalGroup(number) => send(process::kill_process_group, self.pid, number),
            Instruction::SignalJob(number) => {
                let job = self.terminal.as_ref().and_then(|terminal| tcgetpgrp(terminal).ok());
                send(process::kill_process_group, job.unwrap_or(self.pid), number);
            }
            Instruction::Pause => signal_all(Signal::STOP),
            Instruction::Resume => signal_all(Signal::CONT),
            Instruction::Resize(size) => {
                self.terminal.iter().for_each(|terminal| resize(terminal, size))
            }
            Instruction::Kill => signal_all(Signal::KILL),
        }
    }

    /// Reaps orphans until the workload exits, and returns its status as a shell reports it.
    pub(super) async fn wait(&self) -> io::Result<u8> {
        let ended = reap_until(Some(self.pid)).await?;
        let status = ended.and_then(|ended| {
            ended.exit_status().or(ended.terminating_signal().map(|signal| 128 + signal))
        });
        Ok(status.and_then(|status| status.try_into().ok()).unwrap_or(u8::MAX))
    }
}

pub(super) fn signal_all(signal: Signal) {
    // `kill(-1)` signals every other process in the sandbox.
    let _ = process::kill_process_group(Pid::INIT, signal);
}

/// Reaps children until `last` is among them, or none is left.
async fn reap_until(last: Option<Pid>) -> io::Result<Option<process::WaitStatus>> {
    let mut child_ended = signal(SignalKind::child())?;
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if Some(pid) == last => return Ok(Some(status)),
            Ok(Some(_)) => tokio::task::coop::consume_budget().await,
            Ok(None) => drop(child_ended.recv().await),
            Err(Errno::CHILD) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
    }
}

// Tokio's pipe types do plain reads and writes, which suit a terminal or a socket just as well.

pub(super) fn pipe_from(fd: OwnedFd) -> io::Result<pipe::Receiver> {
    ioctl_fionbio(&fd, true)?;
    pipe::Receiver::from_owned_fd_unchecked(fd)
}

pub(super) fn pipe_to(fd: OwnedFd) -> io::Result<pipe::Sender> {
    ioctl_fionbio(&fd, true)?;
    pipe::Sender::from_owned_fd_unchecked(fd)
}

fn resize(terminal: &Pty, TerminalSize { rows, columns }: TerminalSize) {
    let _ = terminal.resize(pty_process::Size::new(rows, columns));
}

fn cannot_run(argv: &[OsString], error: &io::Error) -> StartError {
    let program = argv.first().map(|program| program.to_string_lossy()).unwrap_or_default();
    let (status, help) = match error.kind() {
        io::ErrorKind::NotFound if program.starts_with('-') => (
            127,
            "hb's options go before `--`, and after it comes a program, as in `-- hb-browser --lang=ja`",
        ),
        io::ErrorKind::NotFound if program.contains(' ') => {
            (127, "give the program and its arguments as separate words, or use sh -c")
        }
        io::ErrorKind::NotFound => (
            127,
            "a sandbox has only the host's system folders, or the image's files: install the \
             program (or its interpreter) there, or bring it in with --work DIR",
        ),
        io::ErrorKind::WouldBlock => (126, "raise --pids"),
        _ => (126, "check that it is a program, and that any user may execute it"),
    };
    StartError {
        status,
        cause: format!("cannot run {program:.200} in the sandbox: {error}"),
        help: help.into(),
    }
}
