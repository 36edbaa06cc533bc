//! Starts the workload and `exec` processes, reaps children, and kills whatever remains at the end.

use std::cell::RefCell;
use std::collections::HashMap;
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
use tokio::sync::oneshot;

use super::environment::Environment;
use super::relay;
use super::unfinished::Unfinished;
use crate::link::Stream;
use crate::message::{
    self, Instruction, Launch, MAX_INSTRUCTION_BYTES, Report, Start, StartError, TerminalSize,
};

/// A child's table of descriptors starts as large as its parent's highest open one needs, and a shell at a terminal keeps
/// this one open. With a table of 64, a program with threads stalls for some 25 ms while the kernel enlarges it.
const HIGH_DESCRIPTOR: i32 = 255;

pub(super) struct Processes {
    environment: Environment,
    oom_score: Option<File>,
    _high_descriptor: Option<OwnedFd>,
    /// The run's stderr, which all processes share. It is closed when the workload exits.
    stderr: RefCell<Option<PipeWriter>>,
    /// `None` if the downloads are not being saved.
    unfinished: Option<RefCell<Unfinished>>,
    /// Who waits for the exit status of each attached process.
    waiting: RefCell<HashMap<Pid, oneshot::Sender<u8>>>,
}

/// The run's own command, or an attached process.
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
            let stderr = Some(shared.try_clone()?).into();
            let _high_descriptor =
                rustix::io::fcntl_dupfd_cloexec(io::stderr(), HIGH_DESCRIPTOR).ok();
            let processes = Self {
                environment,
                oom_score,
                _high_descriptor,
                stderr,
                unfinished,
                waiting: RefCell::default(),
            };
            let workload = processes.launch(&start.workload, stdin, stdout, shared)?;
            Ok((processes, workload))
        };
        let started = spawn().map_err(|error| cannot_run(&start.workload.argv, &error))?;
        // Raised only after the workload has started, so that it inherits the usual limit.
        let maximum = process::getrlimit(Resource::Nofile).maximum;
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        Ok(started)
    }

    /// Starts the command that `stream` names, with the rest of the stream as its stdin and stdout.
    pub(super) async fn exec(&self, mut stream: Stream) -> io::Result<()> {
        let argv: Vec<OsString> = message::receive(&mut stream, MAX_INSTRUCTION_BYTES).await?;
        let stderr = self.stderr.borrow().as_ref().map(PipeWriter::try_clone);
        let stderr = stderr.unwrap_or(Err(io::ErrorKind::BrokenPipe.into()));
        let launch = Launch { argv, ..Launch::default() };
        match stderr.and_then(|stderr| self.spawn_on_pipes(&launch, stderr)) {
            Ok((_, stdin, stdout)) => {
                message::send(&mut stream, &Report::Started).await?;
                let (from, to) = tokio::io::split(stream);
                let (fed, drained) = tokio::join!(relay(from, stdin), relay(stdout, to));
                fed.and(drained)
            }
            Err(error) => {
                message::send(&mut stream, &Report::Failed(cannot_run(&launch.argv, &error))).await
            }
        }
    }

    /// Starts a process with stdio of its own. The receiver gets its exit status.
    pub(super) fn attach(
        &self,
        launch: &Launch,
        [stdin, stdout, stderr]: [Stream; 3],
    ) -> Result<(Workload, oneshot::Receiver<u8>), StartError> {
        let spawn = || {
            // Once the workload has exited, nothing new may start.
            self.stderr.borrow().as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
            // A hang-up ends this job, which must not ignore it as a run under `nohup` does. A child inherits that a
            // signal is ignored, but not that it is handled.
            let _handled = signal(SignalKind::hangup())?;
            let (errors, writer) = io::pipe()?;
            tokio::spawn(relay(pipe_from(errors.into())?, stderr));
            self.launch(launch, stdin, stdout, writer)
        };
        let process = spawn().map_err(|error| cannot_run(&launch.argv, &error))?;
        let (sender, exited) = oneshot::channel();
        self.waiting.borrow_mut().insert(process.pid, sender);
        Ok((process, exited))
    }

    /// Reaps children until the workload exits, and returns its status.
    pub(super) async fn wait_for(&self, workload: &Workload) -> io::Result<u8> {
        Ok(self.reap_until(Some(workload.pid)).await?.unwrap_or(u8::MAX))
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
        self.reap_until(None).await.map(drop)
    }

    /// Reaps children until `last` is among them, or none is left.
    async fn reap_until(&self, last: Option<Pid>) -> io::Result<Option<u8>> {
        let mut child_ended = signal(SignalKind::child())?;
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, ended))) if Some(pid) == last => {
                    return Ok(Some(shell_status(ended)));
                }
                Ok(Some((pid, ended))) => {
                    let waiting = self.waiting.borrow_mut().remove(&pid);
                    let _ = waiting.map(|waiting| waiting.send(shell_status(ended)));
                    tokio::task::coop::consume_budget().await;
                }
                Ok(None) => drop(child_ended.recv().await),
                Err(Errno::CHILD) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn launch(
        &self,
        launch: &Launch,
        stdin: Stream,
        stdout: Stream,
        stderr: PipeWriter,
    ) -> io::Result<Workload> {
        if let Some(size) = launch.terminal {
            return self.spawn_on_terminal(launch, size, stdin, stdout);
        }
        let (pid, to, from) = self.spawn_on_pipes(launch, stderr)?;
        tokio::spawn(relay(stdin, to));
        tokio::spawn(relay(from, stdout));
        Ok(Workload { pid, terminal: None })
    }

    fn spawn_on_pipes(
        &self,
        launch: &Launch,
        stderr: PipeWriter,
    ) -> io::Result<(Pid, pipe::Sender, pipe::Receiver)> {
        let (stdin, stdout) = (io::pipe()?, io::pipe()?);
        let pid = self.spawn(launch, |mut command| {
            command.stdin(stdin.0).stdout(stdout.1).stderr(stderr).process_group(0).spawn()
        })?;
        Ok((pid, pipe_to(stdin.1.into())?, pipe_from(stdout.0.into())?))
    }

    fn spawn_on_terminal(
        &self,
        launch: &Launch,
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
        let pid = self.spawn(launch, |command| {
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
        launch: &Launch,
        spawn: impl FnOnce(Command) -> io::Result<Child>,
    ) -> io::Result<Pid> {
        let mut own = [0; 8];
        let length = self.oom_score.as_ref().and_then(|file| file.read_at(&mut own, 0).ok());
        let set = |score| self.oom_score.as_ref().map(|file| file.write_at(score, 0));
        set(b"1000".as_slice());
        let child = spawn(self.environment.command(launch));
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
}

/// An exit status as a shell reports it.
fn shell_status(ended: process::WaitStatus) -> u8 {
    let status = ended.exit_status().or(ended.terminating_signal().map(|signal| 128 + signal));
    status.and_then(|status| status.try_into().ok()).unwrap_or(u8::MAX)
}

pub(super) fn signal_all(signal: Signal) {
    // `kill(-1)` signals every other process in the sandbox.
    let _ = process::kill_process_group(Pid::INIT, signal);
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
             program (or its interpreter) there, or bring it in with --tools, --mount PATH or --work DIR",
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
