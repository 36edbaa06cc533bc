//! Child processes, which never outlive the test that started them.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Condvar, Mutex};

use rustix::process::{Pid, Signal, kill_process};

use crate::{EVENT_TIMEOUT, eventually};

/// A binary of this workspace: the one in `$HB_BIN_DIR`, or else the one built beside this program.
pub fn binary(name: &str) -> PathBuf {
    let this = std::env::current_exe().unwrap();
    let path = match std::env::var_os("HB_BIN_DIR") {
        Some(folder) => Some(PathBuf::from(folder).join(name)),
        None => this
            .ancestors()
            .skip(1)
            .take(2)
            .map(|folder| folder.join(name))
            .find(|path| path.is_file()),
    };
    path.unwrap_or_else(|| panic!("{name} is not built: run scripts/test"))
}

/// The Python that `scripts/test` has given a package, named with its version.
pub fn python_with(package: &str) -> PathBuf {
    tool(package, "bin/python")
}

/// A file of a package that `scripts/test` has installed.
pub fn tool(package: &str, file: &str) -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"));
    let path = cache.join(format!("hb-tools/{package}/{file}"));
    assert!(path.exists(), "{package} is not installed: run scripts/test");
    path
}

/// All that a stream has given so far, and whether it has ended.
#[derive(Clone, Default)]
pub struct Output(Arc<(Mutex<SoFar>, Condvar)>);

type SoFar = (Vec<u8>, bool);

impl Output {
    pub fn collect(mut stream: impl Read + Send + 'static) -> Self {
        let output = Self::default();
        let shared = output.0.clone();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = stream.read(&mut buffer) {
                shared.0.lock().unwrap().0.extend(&buffer[..length]);
                shared.1.notify_all();
            }
            shared.0.lock().unwrap().1 = true;
            shared.1.notify_all();
        });
        output
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.0.lock().unwrap().0).into()
    }

    /// Waits until `needle` has come `times` times, and gives all so far.
    #[track_caller]
    pub fn wait_for_nth(&self, needle: &str, times: usize) -> String {
        let has = |bytes: &[u8]| String::from_utf8_lossy(bytes).matches(needle).count() >= times;
        let bytes = self.wait_until(has);
        let text = String::from_utf8_lossy(&bytes).into_owned();
        assert!(has(&bytes), "{needle:?} did not come {times} times in:\n{text}");
        text
    }

    #[track_caller]
    pub fn wait_for(&self, needle: &str) -> String {
        self.wait_for_nth(needle, 1)
    }

    pub fn to_end(&self) -> Vec<u8> {
        self.wait_until(|_| false)
    }

    fn wait_until(&self, enough: impl Fn(&[u8]) -> bool) -> Vec<u8> {
        let waiting = |(bytes, ended): &mut SoFar| !*ended && !enough(bytes);
        let (state, _) =
            self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), EVENT_TIMEOUT, waiting).unwrap();
        state.0.clone()
    }
}

pub struct Running {
    child: Child,
    pub stdout: Output,
    pub stderr: Output,
}

#[derive(Debug)]
pub struct Finished {
    /// The exit status, or -1 after a signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    /// Starts `command` with pipes for all three streams.
    pub fn start(command: &mut Command) -> Self {
        Self::start_as_is(
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()),
        )
    }

    pub fn start_as_is(command: &mut Command) -> Self {
        let mut child =
            command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let stdout =
            child.stdout.take().map_or_else(|| Output::collect(std::io::empty()), Output::collect);
        let stderr =
            child.stderr.take().map_or_else(|| Output::collect(std::io::empty()), Output::collect);
        Self { child, stdout, stderr }
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes stdin, and waits for the end.
    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        drop(self.child.stdin.take());
        let status = eventually("a process to end", || self.child.try_wait().unwrap());
        let text = |output: &Output| String::from_utf8_lossy(&output.to_end()).into_owned();
        Finished {
            status: status.code().unwrap_or(-1),
            stdout: text(&self.stdout),
            stderr: text(&self.stderr),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("stderr of process {}:\n{}", self.child.id(), self.stderr.text());
        }
    }
}

impl Finished {
    /// Asserts the status, and that stderr has each of `words`.
    #[track_caller]
    pub fn assert_says(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, status, "{self:?}");
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in {self:?}");
        }
    }

    /// Asserts that it has succeeded, with `words` on stdout.
    #[track_caller]
    pub fn assert_prints(&self, words: &str) {
        assert!(self.status == 0 && self.stdout.contains(words), "no {words:?} in {self:?}");
    }
}
