//! A client of the control socket that knows only the documented JSON.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use serde_json::{Value, json};

use crate::{EVENT_TIMEOUT, eventually};

pub struct Control {
    socket: BufReader<UnixStream>,
    notifications: VecDeque<Value>,
}

impl Control {
    /// Connects as soon as the socket is there, and reads the greeting.
    pub fn connect(path: &Path) -> Self {
        let socket = eventually("the control socket", || UnixStream::connect(path).ok());
        socket.set_read_timeout(Some(EVENT_TIMEOUT)).unwrap();
        let mut control = Self { socket: BufReader::new(socket), notifications: VecDeque::new() };
        assert_eq!(control.next("hello"), json!({ "version": 1 }));
        control
    }

    /// The params of the next notification, which must be a `method`.
    #[track_caller]
    pub fn next(&mut self, method: &str) -> Value {
        let message = self.notifications.pop_front().unwrap_or_else(|| self.read());
        assert_eq!(message["method"], method, "{message}");
        message["params"].clone()
    }

    /// Asserts that the next notification settles `hold` with `outcome`.
    #[track_caller]
    pub fn expect_settled(&mut self, hold: &Value, outcome: &str) {
        assert_eq!(self.next("settled"), json!({ "id": hold["id"], "outcome": outcome }));
    }

    /// Answers the next hold with `params`, waits for `outcome`, and gives the hold.
    #[track_caller]
    pub fn settle_next(&mut self, mut params: Value, outcome: &str) -> Value {
        let hold = self.next("hold");
        params["id"] = hold["id"].clone();
        self.call("answer", params).unwrap();
        self.expect_settled(&hold, outcome);
        hold
    }

    pub fn answer(&mut self, hold: &Value, allow: bool) -> Result<Value, Value> {
        self.call("answer", json!({ "id": hold["id"], "allow": allow }))
    }

    /// The result or the error.
    pub fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.send_line(
            &json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params }).to_string(),
        )
    }

    pub fn send_line(&mut self, line: &str) -> Result<Value, Value> {
        self.socket.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
        loop {
            let message = self.read();
            if message.get("method").is_none() {
                return message.get("result").cloned().ok_or_else(|| message["error"].clone());
            }
            self.notifications.push_back(message);
        }
    }

    /// Calls `connect` or `exec`, and gives the connection.
    #[track_caller]
    pub fn into_stream(mut self, method: &str, params: Value) -> BufReader<UnixStream> {
        assert_eq!(self.call(method, params), Ok(json!({})));
        self.socket
    }

    #[track_caller]
    fn read(&mut self) -> Value {
        let mut line = String::new();
        assert_ne!(self.socket.read_line(&mut line).unwrap(), 0, "the control socket was closed");
        let message: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(message["jsonrpc"], "2.0");
        message
    }
}
