//! The requests of the control socket, and their replies.

use std::sync::Arc;

use hb_audit::Approver;
use hb_control::{Attribution, Scope, Unattributed};
use hb_policy::inert;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::streams::{self, Inside};
use super::{ControlTarget, Powers, detail, tenant_with};
use crate::clients::Clients;
use crate::hold::AnswerError;
use crate::io::Io;
use crate::tenant::Tenant;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const UNKNOWN_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;
const NO_SUCH_ID: i32 = -32001;
const BAD_POLICY: i32 = -32002;
const NO_STREAM: i32 = -32003;

/// A JSON-RPC error code, and its message.
struct RpcError(i32, String);

/// The state of one client's connection.
pub(super) struct Session {
    pub(super) caller: Approver,
    /// The writes that this client is to attribute, once it has called `attribute_writes`.
    pub(super) unattributed: Option<mpsc::Receiver<Unattributed>>,
}

/// The reply to a line. A blank line or a notification gets none. A call may also open a stream.
pub(super) async fn respond(
    target: &ControlTarget,
    session: &mut Session,
    line: &[u8],
    opened: &mut Option<Io>,
) -> Option<Value> {
    if line.trim_ascii().is_empty() {
        return None;
    }
    let message: Value = match serde_json::from_slice(line) {
        Ok(message) => message,
        Err(error) => {
            let failed =
                RpcError(PARSE_ERROR, format!("send one JSON object on each line: {error}"));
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
    if target.powers == Powers::AttachAndReload && !matches!(method, "attach" | "reload") {
        let cause = "this socket takes only attach and reload: give the run --control PATH";
        return Some(reply(id?, Err(RpcError(UNKNOWN_METHOD, cause.into()))));
    }
    if matches!(method, "attach" | "connect" | "exec") {
        // With no reply, the caller could not tell where the raw bytes begin.
        let id = id?;
        let stream = open(target, method, params).await;
        return Some(reply(id, stream.map(|stream| *opened = Some(stream)).map(|()| json!({}))));
    }
    let result = call(target, session, method, params).await;
    Some(reply(id?, result))
}

pub(super) fn invalid(id: &Value, message: &str) -> Value {
    reply(id, Err(RpcError(INVALID_REQUEST, message.into())))
}

async fn call(
    target: &ControlTarget,
    session: &mut Session,
    method: &str,
    params: &Value,
) -> Result<Value, RpcError> {
    #[derive(Deserialize)]
    struct AnswerParams {
        id: String,
        allow: bool,
        scope: Option<Scope>,
        by: Option<String>,
    }
    #[derive(Deserialize)]
    struct IdParams {
        id: String,
    }
    #[derive(Deserialize)]
    struct HandoverParams {
        on: bool,
    }
    #[derive(Deserialize)]
    struct AttributeParams {
        id: String,
        attribution: Attribution,
    }
    let clients = &target.clients;
    let tenant = || named_tenant(clients, params);
    match method {
        "holds" => return Ok(json!({ "holds": clients.board().pending(|_| true) })),
        "answers" => {
            let lists = clients.answers()?.into_iter().flat_map(|answers| answers.list());
            return Ok(json!({ "answers": Vec::from_iter(lists) }));
        }
        "detail" => {
            let detail = detail(clients, &read::<IdParams>(params)?.id).await??;
            // A large body takes a while to copy.
            let copying = tokio::task::spawn_blocking(move || json!(detail));
            return Ok(copying.await.map_err(std::io::Error::from)?);
        }
        "answer" => {
            let AnswerParams { id, allow, scope, by } = read(params)?;
            let name = by.map(|name| inert(&format!("{name:.100}")));
            let approver = Approver { name, ..session.caller.clone() };
            tenant_with(clients, &id)?.holds.answer(&id, allow, scope, approver)?;
        }
        "attribute_writes" => session.unattributed = Some(tenant()?.attributor.appoint()),
        "attribute" => {
            let AttributeParams { id, attribution } = read(params)?;
            if !tenant()?.attributor.reply(&id, attribution) {
                return Err(RpcError(
                    NO_SUCH_ID,
                    "no write with this id waits for its cause".into(),
                ));
            }
        }
        "ask" => {
            if !tenant()?.withheld.ask(&read::<IdParams>(params)?.id) {
                let cause = "nothing was withheld with this id, or its WebSocket has closed";
                return Err(RpcError(NO_SUCH_ID, cause.into()));
            }
        }
        "revoke" => revoke(clients, &read::<IdParams>(params)?.id, client_in(params)?)?,
        "reload" => {
            let reloaded = clients.reload().await;
            reloaded.map_err(|error| RpcError(BAD_POLICY, error.to_string()))?;
            if let Some(sandbox) = &target.sandbox {
                // The reply waits for this, so that a port that the policy has just listed is open by then.
                let _ = streams::open(sandbox, Inside::NewPorts).await;
            }
            if clients.are_named() {
                return Ok(json!({ "unusable": clients.without_usable_policy() }));
            }
        }
        "handover" => tenant()?.takeover.set_active(read::<HandoverParams>(params)?.on),
        "guard_login" => tenant()?.takeover.guard_logins(),
        "stop" => target.stop_request.cancel(),
        _ => {
            let known = "the methods are answer, answers, ask, attribute, attribute_writes, detail, guard_login, handover, holds, reload, revoke and stop, and in a supervisor connect and exec";
            return Err(RpcError(UNKNOWN_METHOD, known.into()));
        }
    }
    Ok(json!({}))
}

/// With no `client`, it is revoked for every client.
fn revoke(clients: &Clients, id: &str, client: Option<String>) -> Result<(), RpcError> {
    let mut was_remembered = false;
    for answers in clients.answers()? {
        if client.is_none() || answers.client() == client.as_deref() {
            was_remembered |= answers.revoke(id)?;
        }
    }
    if !was_remembered {
        return Err(RpcError(NO_SUCH_ID, "no answer with this id is remembered".into()));
    }
    clients.tenants().iter().for_each(|tenant| tenant.settings.notify_change());
    Ok(())
}

/// The tenant that a call is about.
fn named_tenant(clients: &Clients, params: &Value) -> Result<Arc<Tenant>, RpcError> {
    let tenant = match client_in(params)? {
        Some(name) => clients.tenant_or_new(&name),
        None => clients.tenant(None).filter(|_| !clients.are_named()),
    };
    let rule = "where clients log in, `client` must name one, and elsewhere it must be left out";
    tenant.ok_or_else(|| RpcError(INVALID_PARAMS, rule.into()))
}

fn client_in(params: &Value) -> Result<Option<String>, RpcError> {
    params.get("client").map_or(Ok(None), read)
}

async fn open(target: &ControlTarget, method: &str, params: &Value) -> Result<Io, RpcError> {
    #[derive(Deserialize)]
    struct ConnectParams {
        port: std::num::NonZeroU16,
    }
    #[derive(Deserialize)]
    struct ExecParams {
        argv: Vec<String>,
    }
    let sandbox = target.sandbox.as_ref().ok_or_else(|| {
        RpcError(
            UNKNOWN_METHOD,
            format!("`{method}` needs a sandbox: only hb-supervisor serves it"),
        )
    })?;
    let inside = match method {
        "attach" => Inside::Attached,
        "connect" => Inside::Port(read::<ConnectParams>(params)?.port.get()),
        _ => match read::<ExecParams>(params)?.argv {
            argv if argv.is_empty() || argv.iter().any(|word| word.contains('\0')) => {
                let rule = "`argv` is a program and its arguments, with no NUL in any";
                return Err(RpcError(INVALID_PARAMS, rule.into()));
            }
            argv => Inside::Process(argv),
        },
    };
    streams::open(sandbox, inside).await.map_err(|why| RpcError(NO_STREAM, why))
}

fn read<T: DeserializeOwned>(params: &Value) -> Result<T, RpcError> {
    T::deserialize(params)
        .map_err(|error| RpcError(INVALID_PARAMS, format!("in `params`: {error}")))
}

fn reply(id: &Value, result: Result<Value, RpcError>) -> Value {
    let (key, value) = match result {
        Ok(result) => ("result", result),
        Err(RpcError(code, message)) => ("error", json!({ "code": code, "message": message })),
    };
    // `json!` would copy the value, and a whole body may be in it.
    Value::from_iter([("id", id.clone()), (key, value)])
}

impl From<std::io::Error> for RpcError {
    fn from(error: std::io::Error) -> Self {
        Self(INTERNAL_ERROR, error.to_string())
    }
}

impl From<AnswerError> for RpcError {
    fn from(error: AnswerError) -> Self {
        Self(
            if error == AnswerError::Settled { NO_SUCH_ID } else { INVALID_PARAMS },
            error.to_string(),
        )
    }
}
