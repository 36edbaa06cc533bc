//! The requests of the control socket, and their replies.

use std::sync::Arc;

use hb_control::Scope;
use hb_policy::inert;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::inward::{self, Inside};
use crate::client::Io;
use crate::gateway::Gateway;
use crate::hold::{AnswerError, Approver};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const UNKNOWN_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;
const NO_SUCH_ID: i32 = -32001;
const BAD_POLICY: i32 = -32002;
const NO_STREAM: i32 = -32003;

struct Failed(i32, String);

/// The reply to a line. A blank line or a notification gets none. A call may also open a stream.
pub(super) async fn respond(
    gateway: &Arc<Gateway>,
    caller: &Approver,
    line: &[u8],
    opened: &mut Option<Io>,
) -> Option<Value> {
    if line.trim_ascii().is_empty() {
        return None;
    }
    let message: Value = match serde_json::from_slice(line) {
        Ok(message) => message,
        Err(error) => {
            let failed = Failed(PARSE_ERROR, format!("send one JSON object on each line: {error}"));
            return Some(reply(&Value::Null, Err(failed)));
        }
    };
    let id = message.get("id");
    let Some(method) = message.get("method").and_then(Value::as_str) else {
        return Some(invalid(
            id.unwrap_or(&Value::Null),
            "a request is one object with a `method`",
        ));
    };
    let params = message.get("params").unwrap_or(&Value::Null);
    if matches!(method, "connect" | "exec") {
        // With no reply, the caller could not tell where the raw bytes begin.
        let id = id?;
        let stream = open(gateway, method, params).await;
        return Some(reply(id, stream.map(|stream| *opened = Some(stream)).map(|()| json!({}))));
    }
    let result = call(gateway, caller, method, params).await;
    Some(reply(id?, result))
}

pub(super) fn invalid(id: &Value, message: &str) -> Value {
    reply(id, Err(Failed(INVALID_REQUEST, message.into())))
}

async fn call(
    gateway: &Arc<Gateway>,
    caller: &Approver,
    method: &str,
    params: &Value,
) -> Result<Value, Failed> {
    #[derive(Deserialize)]
    struct Answer {
        id: String,
        allow: bool,
        scope: Option<Scope>,
        by: Option<String>,
    }
    #[derive(Deserialize)]
    struct Id {
        id: String,
    }
    #[derive(Deserialize)]
    struct Handover {
        on: bool,
    }
    let holds = &gateway.holds;
    let failed = |error: std::io::Error| Failed(INTERNAL_ERROR, error.to_string());
    match method {
        "holds" => return Ok(json!({ "holds": holds.list() })),
        "answers" => return Ok(json!({ "answers": holds.answers.list() })),
        "detail" => {
            let held = holds.held(&read::<Id>(params)?.id)?;
            let detail =
                tokio::task::spawn_blocking(move || held.detail().map(|all| json!(all))).await;
            return detail.unwrap_or_else(|error| Err(error.into())).map_err(failed);
        }
        "answer" => {
            let Answer { id, allow, scope, by } = read(params)?;
            let name = by.map(|name| inert(&format!("{name:.100}")));
            holds.answer(&id, allow, scope, Approver { name, ..caller.clone() })?;
        }
        "revoke" => {
            if !holds.answers.revoke(&read::<Id>(params)?.id).map_err(failed)? {
                return Err(Failed(NO_SUCH_ID, "no answer with this id is remembered".into()));
            }
            gateway.rejudge();
        }
        "reload" => {
            gateway.reload().await.map_err(|error| Failed(BAD_POLICY, error.to_string()))?
        }
        "handover" => gateway.audit.set_handover(read::<Handover>(params)?.on),
        "guard_login" => gateway.login.turn_on(),
        "stop" => gateway.stop_request.cancel(),
        _ => {
            let known = "the methods are answer, answers, detail, guard_login, handover, holds, reload, revoke and stop, and in a supervisor connect and exec";
            return Err(Failed(UNKNOWN_METHOD, known.into()));
        }
    }
    Ok(json!({}))
}

async fn open(gateway: &Gateway, method: &str, params: &Value) -> Result<Io, Failed> {
    #[derive(Deserialize)]
    struct Connect {
        port: std::num::NonZeroU16,
    }
    #[derive(Deserialize)]
    struct Exec {
        argv: Vec<String>,
    }
    let door = gateway.door.as_ref().ok_or_else(|| {
        Failed(UNKNOWN_METHOD, format!("`{method}` needs a sandbox: only hb-supervisor serves it"))
    })?;
    let inside = match method {
        "connect" => Inside::Port(read::<Connect>(params)?.port.get()),
        _ => match read::<Exec>(params)?.argv {
            argv if argv.is_empty() || argv.iter().any(|word| word.contains('\0')) => {
                let rule = "`argv` is a program and its arguments, with no NUL in any";
                return Err(Failed(INVALID_PARAMS, rule.into()));
            }
            argv => Inside::Process(argv),
        },
    };
    inward::open(door, inside).await.map_err(|why| Failed(NO_STREAM, why))
}

fn read<T: DeserializeOwned>(params: &Value) -> Result<T, Failed> {
    T::deserialize(params).map_err(|error| Failed(INVALID_PARAMS, format!("in `params`: {error}")))
}

fn reply(id: &Value, result: Result<Value, Failed>) -> Value {
    let (key, value) = match result {
        Ok(result) => ("result", result),
        Err(Failed(code, message)) => ("error", json!({ "code": code, "message": message })),
    };
    // `json!` would copy the value, and a whole body may be in it.
    Value::from_iter([("id", id.clone()), (key, value)])
}

impl From<AnswerError> for Failed {
    fn from(error: AnswerError) -> Self {
        Self(
            if error == AnswerError::Settled { NO_SUCH_ID } else { INVALID_PARAMS },
            error.to_string(),
        )
    }
}
