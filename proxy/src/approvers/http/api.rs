//! The calls that `openapi.json` describes. Each needs a login, and sees only the holds of that approver's clients.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use hb_control::{Detail, Scope};
use hyper::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use hyper::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::logins::{ApproverLogins, LoggedIn, LoginError};
use crate::approvers::{self, tenant_with};
use crate::clients::Clients;
use crate::hold::{AnswerError, HoldStatus};
use crate::stamps::FromFiles;

const MAX_BODY_BYTES: usize = 4096;

pub(super) struct Api {
    pub(super) clients: Arc<Clients>,
    pub(super) logins: FromFiles<ApproverLogins>,
}

/// Why a call has failed.
pub(super) struct Problem {
    status: StatusCode,
    error: String,
    next: &'static str,
}

/// The hold that the path names, and an approver who may answer it.
struct NamedHold {
    status: HoldStatus,
    caller: LoggedIn,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    allow: bool,
    scope: Option<Scope>,
}

impl Api {
    pub(super) fn router(self) -> Router {
        let description = ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"));
        Router::new()
            .route("/openapi.json", get(description))
            .route("/api/holds", get(list))
            .route("/api/holds/{id}", get(async |hold: NamedHold| Json(hold.status)))
            .route("/api/holds/{id}/detail", get(detail))
            .route("/api/holds/{id}/answer", post(answer))
            .fallback(async || {
                Problem::new(StatusCode::NOT_FOUND, "There is no such page.", "See openapi.json.")
            })
            .with_state(Arc::new(self))
    }
}

async fn list(State(api): State<Arc<Api>>, caller: LoggedIn) -> Json<Value> {
    let holds = api.clients.board().pending(|hold| caller.may_answer(hold));
    Json(json!({ "approver": caller.approver.name, "holds": holds }))
}

async fn detail(State(api): State<Arc<Api>>, hold: NamedHold) -> Result<Json<Detail>, Problem> {
    approvers::detail(&api.clients, &hold.status.hold.id).await?.map(Json).map_err(|error| {
        let error = format!("The body cannot be read: {error}.");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, error, "Try again.")
    })
}

async fn answer(
    State(api): State<Arc<Api>>,
    NamedHold { status, caller }: NamedHold,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<HoldStatus>, Problem> {
    const FORM: &str = "Send an object like {\"allow\": true}, as application/json.";
    // A login proxy adds its login to whatever another site has the browser send. But a browser sends this type to
    // another origin only after a preflight, which is never granted.
    let content_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !content_type.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "The answer is not JSON.",
            FORM,
        ));
    }
    let malformed = |error: &dyn std::fmt::Display| {
        Problem::new(StatusCode::BAD_REQUEST, format!("The answer cannot be read: {error}."), FORM)
    };
    let body =
        axum::body::to_bytes(body, MAX_BODY_BYTES).await.map_err(|error| malformed(&error))?;
    // serde would take an array for the struct too.
    let fields: serde_json::Map<_, _> =
        serde_json::from_slice(&body).map_err(|error| malformed(&error))?;
    let Answer { allow, scope } = Answer::deserialize(fields).map_err(|error| malformed(&error))?;
    let id = &status.hold.id;
    tenant_with(&api.clients, id)?.holds.answer(id, allow, scope, caller.approver)?;
    Ok(Json(api.clients.board().status(id).unwrap_or(status)))
}

impl FromRequestParts<Arc<Api>> for LoggedIn {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let logins = api.logins.current().ok_or_else(|| {
            let error = "The file of --approvers is unusable, so nobody can log in.";
            let next = "Ask the proxy's owner to mend it. The proxy's messages say how.";
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, error, next)
        })?;
        logins.log_in(&parts.headers).map_err(|error| match error {
            LoginError::UnknownToken => Problem::new(
                StatusCode::UNAUTHORIZED,
                "The request has no token that this proxy knows.",
                "Send yours as `Authorization: Bearer TOKEN`.",
            ),
            LoginError::NotAnApprover => Problem::new(
                StatusCode::FORBIDDEN,
                "The login proxy names nobody who is an approver.",
                "Ask the proxy's owner to add you to the file of --approvers.",
            ),
        })
    }
}

impl FromRequestParts<Arc<Api>> for NamedHold {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let caller = LoggedIn::from_request_parts(parts, api).await?;
        let id = Path::<String>::from_request_parts(parts, api).await.ok();
        let status = id.and_then(|id| api.clients.board().status(&id));
        let status = status.filter(|status| caller.may_answer(&status.hold)).ok_or_else(|| {
            let error = "This proxy has no such hold among those of your clients.";
            let next = "It may have ended long ago, or be on another replica. Use the link from its announcement.";
            Problem::new(StatusCode::NOT_FOUND, error, next)
        })?;
        Ok(Self { status, caller })
    }
}

impl Problem {
    pub(super) fn new(status: StatusCode, error: impl Into<String>, next: &'static str) -> Self {
        Self { status, error: error.into(), next }
    }
}

impl From<AnswerError> for Problem {
    fn from(error: AnswerError) -> Self {
        match error {
            AnswerError::Settled => Self::new(
                StatusCode::CONFLICT,
                "The hold no longer waits: it was answered, expired or withdrawn.",
                "Get the hold, to see what became of it.",
            ),
            AnswerError::Scope => Self::new(
                StatusCode::CONFLICT,
                format!("The hold does not offer that scope: {error}."),
                "Give another scope, or none.",
            ),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge =
            (self.status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        let body = json!({ "error": hb_policy::inert(&self.error), "next": self.next });
        (self.status, challenge, Json(body)).into_response()
    }
}
