//! A namespace of the Kubernetes cluster that the kubeconfig names, or that this program runs in.
//!
//! Pods are plain JSON here. A typed one would drop the fields that hb does not know, which it must refuse.

use std::time::Duration;

use futures_util::Stream;
use hyper::{Method, Request};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::api::WatchEvent;
use kube::client::retry::RetryPolicy;
use kube::client::{ConfigExt, Connection, UpgradeConnectionError};
use kube::{Client, Config, Error};
use serde_json::{Value, json};
use url::form_urlencoded::Serializer;

use crate::engine::containers::RUN_LABEL;
use crate::failure::Failure;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

const ROLE: &str = "ask the cluster's administrator for create, get, list, watch and delete on pods, and create and get \
    on pods/exec. hb's Helm chart has that Role. Or choose another --namespace";

#[derive(Clone)]
pub(crate) struct Cluster {
    client: Client,
    pub(crate) server: String,
    pub(crate) namespace: String,
}

impl Cluster {
    /// It sends no request yet. Without a `namespace`, it takes that of the context.
    pub(crate) async fn connect(namespace: Option<String>) -> Result<Self, Failure> {
        let unusable = |error: &dyn std::error::Error| {
            Failure::new(
                format!("there is no cluster to use: {error}"),
                "set KUBECONFIG, and check that `kubectl get pods` works",
            )
        };
        let config = Config::infer().await.map_err(|error| unusable(&error))?;
        let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
        let server = config.cluster_url.to_string();
        let client = match config.proxy_url {
            Some(_) => Client::try_from(config),
            None => without_delay(&config),
        };
        Ok(Self { client: client.map_err(|error| unusable(&error))?, server, namespace })
    }

    pub(crate) async fn create_pod(&self, pod: &Value) -> Result<Value, Failure> {
        self.call(Method::POST, "", Some(pod))
            .await
            .map_err(|error| self.failure("create a pod", error))
    }

    /// `None` if there is no such pod.
    pub(crate) async fn pod(&self, name: &str) -> Result<Option<Value>, Failure> {
        found(self.call(Method::GET, &format!("/{name}"), None).await)
            .map_err(|error| self.failure("read the pod", error))
    }

    pub(crate) async fn pods_of_runs(&self) -> Result<Vec<Value>, Failure> {
        let listed = self.call(Method::GET, &format!("?labelSelector={RUN_LABEL}"), None).await;
        let listed = listed.map_err(|error| self.failure("list the pods", error))?;
        Ok(listed.get("items").and_then(Value::as_array).cloned().unwrap_or_default())
    }

    /// The pod's processes are killed at once.
    pub(crate) async fn delete_pod(&self, name: &str) -> Result<(), Failure> {
        let deleted = self
            .call(Method::DELETE, &format!("/{name}"), Some(&json!({ "gracePeriodSeconds": 0 })))
            .await;
        found(deleted).map(drop).map_err(|error| self.failure("delete the pod", error))
    }

    /// The pod as it is now, and then after each change. The server may end the stream at any time.
    pub(crate) async fn watch_pod(
        &self,
        name: &str,
    ) -> Result<impl Stream<Item = Result<WatchEvent<Value>, Error>>, Failure> {
        let failed = |error| self.failure("watch the pod", error);
        let request = self.request(
            Method::GET,
            &format!("?watch=true&fieldSelector=metadata.name%3D{name}"),
            None,
        );
        in_time(self.client.request_events(request.map_err(failed)?)).await.map_err(failed)
    }

    /// Runs a command in one of the pod's containers. Unlike with `attach`, the node logs none of its output.
    pub(crate) async fn exec(
        &self,
        name: &str,
        container: &str,
        command: &[&str],
    ) -> Result<Connection, Failure> {
        let query = Serializer::new(String::new())
            .extend_pairs(["stdin", "stdout", "stderr"].map(|stream| (stream, "true")))
            .append_pair("container", container)
            .extend_pairs(command.iter().map(|word| ("command", word)))
            .finish();
        let connecting = async {
            self.client
                .connect(self.request(Method::GET, &format!("/{name}/exec?{query}"), None)?)
                .await
        };
        in_time(connecting).await.map_err(|error| self.failure("exec in the pod", error))
    }

    async fn call(&self, method: Method, rest: &str, body: Option<&Value>) -> Result<Value, Error> {
        in_time(self.client.request(self.request(method, rest, body)?)).await
    }

    fn request(
        &self,
        method: Method,
        rest: &str,
        body: Option<&Value>,
    ) -> Result<Request<Vec<u8>>, Error> {
        Request::builder()
            .method(method)
            .uri(format!("/api/v1/namespaces/{}/pods{rest}", self.namespace))
            .header("content-type", "application/json")
            .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default())
            .map_err(Error::HttpError)
    }

    fn failure(&self, action: &str, error: Error) -> Failure {
        let (code, why) = match &error {
            Error::Api(status) => (status.code, status.message.clone()),
            Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)) => {
                (status.as_u16(), status.to_string())
            }
            other => {
                let causes =
                    std::iter::successors(Some(other as &dyn std::error::Error), |error| {
                        error.source()
                    });
                (0, format!("{} does not answer: {}", self.server, causes.last().unwrap_or(other)))
            }
        };
        let help = match code {
            403 if why.contains("quota") || why.contains("usage per") => {
                "lower --memory and --cpus, wait for other runs to end, or ask for a larger quota"
            }
            403 if why.contains("PodSecurity") => crate::backend::kubernetes::SECCOMP_HELP,
            403 if why.contains("RuntimeClass") => {
                "choose a --runtime from `kubectl get runtimeclass`"
            }
            403 if why.contains("cannot ") || action.starts_with("exec") => ROLE,
            404 => "choose a --namespace from `kubectl get namespaces`",
            0 | 401 => "check that `kubectl get pods` works",
            _ => "show this to the cluster's administrator",
        };
        Failure::new(
            format!("cannot {action} in the namespace {}: {why:.1000}", self.namespace),
            help,
        )
    }
}

/// The name of a namespace, which can then stand in a URL.
pub(crate) fn parse_namespace(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let is_name = (1..=63).contains(&name.len()) && name.bytes().all(is_plain);
    is_name.then(|| name.into()).ok_or("write a name from `kubectl get namespaces`")
}

/// kube's own client leaves Nagle's algorithm on, which adds 40 ms to most requests of a workload.
fn without_delay(config: &Config) -> Result<Client, Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(tower::retry::RetryLayer::new(RetryPolicy::server_retry()))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(tower::BoxError::from)
        .service(http.build(config.rustls_https_connector_with_connector(tcp)?));
    Ok(Client::new(service, &config.default_namespace))
}

async fn in_time<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(CALL_TIMEOUT, call)
        .await
        .map_err(|elapsed| Error::Service(elapsed.into()))?
}

fn found(result: Result<Value, Error>) -> Result<Option<Value>, Error> {
    match result {
        Err(Error::Api(status)) if status.code == 404 => Ok(None),
        result => result.map(Some),
    }
}
