//! Lets the terminal prompt, which speaks the control protocol, work with the HTTP API of one or more replicas.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use hb_control::{Event, Hold, Outcome};
use hyper::StatusCode;
use reqwest::{RequestBuilder, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::error::Error;
use crate::http::client::{self, Route};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Replicas {
    all: Vec<Replica>,
    /// The holds that the prompt was told of and that have not ended, each with its replica.
    open: HashMap<String, Replica>,
    events: Vec<Event>,
    /// The URLs of those that failed at the last poll. It is `None` before the first.
    down: Option<HashSet<String>>,
}

#[derive(Clone)]
struct Replica {
    client: reqwest::Client,
    base: String,
    token: String,
}

#[derive(Deserialize)]
struct Call {
    id: Value,
    method: String,
    params: Params,
}

#[derive(Deserialize)]
struct Params {
    #[serde(default)]
    id: String,
    #[serde(flatten)]
    others: Value,
}

impl Replicas {
    pub(super) fn new(urls: &[Url], token: &str, extra_ca: Option<&Path>) -> Result<Self, Error> {
        let replica = |url: &Url| {
            let client = client::new(url, Route { extra_ca, settings: None })?;
            // A hold's link will do for its replica's URL.
            let base = url.as_str().rsplit_once("/holds/").map_or(url.as_str(), |(base, _)| base);
            Ok(Replica { client, base: base.trim_end_matches('/').into(), token: token.into() })
        };
        let all = urls.iter().map(replica).collect::<Result<_, Error>>()?;
        Ok(Self { all, open: HashMap::new(), events: Vec::new(), down: None })
    }

    /// Serves the control protocol until its client leaves.
    pub(super) async fn serve(mut self, stream: UnixStream) -> Result<(), Error> {
        let (reader, mut writer) = stream.into_split();
        let mut lines = BufReader::new(reader).lines();
        loop {
            let reply = match tokio::time::timeout(POLL_INTERVAL, lines.next_line()).await {
                Ok(Ok(Some(line))) => self.reply_to(&line).await?,
                Ok(_) => return Ok(()),
                Err(_) => self.poll().await.map(|_| None)?,
            };
            for message in self.events.drain(..).map(|event| json!(event)).chain(reply) {
                if writer.write_all(format!("{message}\n").as_bytes()).await.is_err() {
                    return Ok(());
                }
            }
        }
    }

    async fn reply_to(&mut self, line: &str) -> Result<Option<Value>, Error> {
        let Ok(Call { id, method, params }) = serde_json::from_str(line) else { return Ok(None) };
        let path = format!("/{}/{method}", params.id);
        let result = match (method.as_str(), self.open.get(&params.id)) {
            ("holds", _) => Ok(Some(json!({ "holds": self.poll().await? }))),
            ("detail", Some(replica)) => replica.send(replica.get(&path)).await,
            ("answer", Some(replica)) => {
                replica.send(replica.client.post(replica.url(&path)).json(&params.others)).await
            }
            _ => Ok(None),
        };
        Ok(Some(match result {
            Ok(Some(result)) => json!({ "id": id, "result": result }),
            Ok(None) => json!({ "id": id, "error": { "message": "the hold no longer waits" } }),
            Err(error) => json!({ "id": id, "error": { "message": error.to_string() } }),
        }))
    }

    /// Returns the pending holds, and makes an event of each change. It fails only if no replica ever answers.
    async fn poll(&mut self) -> Result<Vec<Hold>, Error> {
        #[derive(Deserialize)]
        struct Listed {
            holds: Vec<Hold>,
        }
        #[derive(Deserialize)]
        struct Status {
            outcome: Option<Outcome>,
        }
        let mut pending = Vec::new();
        let lists = join_all(self.all.iter().map(async |replica| {
            let listed: Option<Listed> = replica.send(replica.get("")).await?;
            listed.ok_or_else(|| replica.is_no_gateway("it has no list of holds"))
        }))
        .await;
        let is_hopeless = self.down.is_none() && lists.iter().all(Result::is_err);
        let down = self.down.get_or_insert_default();
        for (replica, listed) in self.all.iter().zip(lists) {
            let holds = match listed {
                Ok(Listed { holds }) => holds,
                Err(error) if is_hopeless => return Err(error),
                Err(error) => {
                    if down.insert(replica.base.clone()) {
                        tracing::warn!("going on without this replica: {error}");
                    }
                    continue;
                }
            };
            down.remove(&replica.base);
            for hold in holds {
                if self.open.insert(hold.id.clone(), replica.clone()).is_none() {
                    self.events.push(Event::Hold(hold.clone().into()));
                }
                pending.push(hold);
            }
        }
        let mut gone = self.open.clone();
        pending.iter().for_each(|hold| drop(gone.remove(&hold.id)));
        for (id, replica) in gone {
            let status: Option<Status> = match down.contains(&replica.base) {
                true => None,
                false => replica.send(replica.get(&format!("/{id}"))).await.unwrap_or_default(),
            };
            if let Some(outcome) = status.map_or(Some(Outcome::Unknown), |status| status.outcome) {
                self.open.remove(&id);
                self.events.push(Event::Settled { id, outcome });
            }
        }
        Ok(pending)
    }
}

impl Replica {
    fn url(&self, path: &str) -> String {
        format!("{}/api/holds{path}", self.base)
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(self.url(path))
    }

    /// `None` if the hold is unknown, or no longer waits.
    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<Option<T>, Error> {
        #[derive(Deserialize)]
        struct Problem {
            error: String,
        }
        let failed = |error| {
            let cause = format!("cannot reach {}: {}", self.base, client::describe(error));
            Error::system(cause, "check the URL, and give a private CA with --ca")
        };
        let reply = request.bearer_auth(&self.token).send().await.map_err(failed)?;
        let status = reply.status();
        let body = reply.bytes().await.map_err(failed)?;
        let unexpected = |_| self.is_no_gateway(&format!("it answered {status}"));
        match status {
            StatusCode::OK => serde_json::from_slice(&body).map_err(unexpected),
            StatusCode::NOT_FOUND | StatusCode::CONFLICT => Ok(None),
            _ => {
                let Problem { error } = serde_json::from_slice(&body).map_err(unexpected)?;
                let next = "check your token, and ask the proxy's owner";
                Err(Error::system(format!("{} says: {error:.300}", self.base), next))
            }
        }
    }

    fn is_no_gateway(&self, why: &str) -> Error {
        let cause = format!("{} is not the approvals port of a proxy: {why}", self.base);
        Error::system(
            cause,
            "give its --approvals-url, or an address that no login page is in front of",
        )
    }
}
