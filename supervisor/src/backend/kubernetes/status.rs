//! Reads what a pod's status says about its start and its end.

use serde_json::Value;

use super::manifest::LINK;
use crate::failure::Failure;

/// Signs that a pull has failed only for now.
const PASSING: [&str; 6] = [
    "QPS exceeded",
    "Too Many Requests",
    "toomanyrequests",
    "Service Unavailable",
    "connection reset",
    "handshake timeout",
];

pub(super) enum Progress {
    Running,
    Waiting(String),
    Unschedulable(String),
}

pub(super) fn progress(pod: &Value) -> Result<Progress, Failure> {
    for container in list(pod, "/status/containerStatuses") {
        let (image, reason) = (text(container, "/image"), text(container, "/state/waiting/reason"));
        let why = text(container, "/state/waiting/message");
        if ["ErrImage", "ImagePull", "InvalidImageName"]
            .iter()
            .any(|start| reason.starts_with(start))
        {
            // The kubelet tries again. An older one does not repeat the cause while it waits for that.
            let is_passing = PASSING.iter().any(|sign| why.contains(sign));
            if is_passing || reason == "ImagePullBackOff" && !why.contains("ErrImagePull") {
                return Ok(Progress::Waiting(format!(
                    "the node is trying to pull {image}: {why:.600}"
                )));
            }
            let flag = if text(container, "/name") == LINK { "--guest-image" } else { "--image" };
            return Err(Failure::new(
                format!("the node cannot pull the image {image}: {why:.600}"),
                &format!(
                    "check {flag}, and the imagePullSecrets of the namespace's default service account"
                ),
            ));
        } else if reason.ends_with("Error") {
            return Err(not_started(&format!("{reason}: {why:.600}")));
        }
    }
    if let Some(ending) = ending(Some(pod)) {
        return Err(not_started(&ending));
    }
    let is_running = |container: &Value| container.pointer("/state/running").is_some();
    let containers = list(pod, "/status/containerStatuses");
    if !containers.is_empty() && containers.iter().all(is_running) {
        return Ok(Progress::Running);
    }
    let unscheduled = list(pod, "/status/conditions")
        .iter()
        .find(|condition| text(condition, "/reason") == "Unschedulable");
    Ok(match (unscheduled, text(pod, "/spec/nodeName")) {
        (Some(condition), _) => Progress::Unschedulable(format!(
            "it cannot be scheduled: {:.600}",
            text(condition, "/message")
        )),
        (None, "") => Progress::Waiting("it is being scheduled".into()),
        (None, node) => {
            Progress::Waiting(format!("the node {node} is pulling its images or starting it"))
        }
    })
}

/// Why the pod is ending or has ended, if it is or has.
pub(super) fn ending(pod: Option<&Value>) -> Option<String> {
    let Some(pod) = pod else { return Some(DELETED.into()) };
    let explain = |part: &Value| {
        format!("{} {:.600}", text(part, "/reason"), text(part, "/message")).trim().to_owned()
    };
    let is_disruption = |condition: &&Value| {
        text(condition, "/type") == "DisruptionTarget" && text(condition, "/status") == "True"
    };
    if let Some(condition) = list(pod, "/status/conditions").iter().find(is_disruption) {
        return Some(format!("the pod was evicted: {}", explain(condition)));
    } else if let Some(status) =
        pod.get("status").filter(|status| !text(status, "/reason").is_empty())
    {
        return Some(format!("the node ended the pod: {}", explain(status)));
    } else if pod.pointer("/metadata/deletionTimestamp").is_some() {
        return Some(DELETED.into());
    }
    // The other container exits with 0 when the sandbox has.
    let ended = list(pod, "/status/containerStatuses")
        .iter()
        .filter_map(|container| container.pointer("/state/terminated"));
    let ended = ended.max_by_key(|ended| ended.get("exitCode").and_then(Value::as_i64))?;
    Some(format!("a container of the pod ended: {}", explain(ended)))
}

/// Whether none of its processes is left.
pub(crate) fn has_finished(pod: &Value) -> bool {
    matches!(text(pod, "/status/phase"), "Succeeded" | "Failed")
}

pub(super) fn deleted() -> Failure {
    not_started(DELETED)
}

const DELETED: &str = "the pod was deleted";

fn not_started(why: &str) -> Failure {
    let help = if why.contains("seccomp") {
        super::SECCOMP_HELP
    } else {
        "see `kubectl get events`. --guest-image must name the image of `image build guest`"
    };
    Failure::new(format!("the pod did not start: {why}"), help)
}

pub(crate) fn text<'a>(json: &'a Value, pointer: &str) -> &'a str {
    json.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn list<'a>(json: &'a Value, pointer: &str) -> &'a [Value] {
    json.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pull_that_cannot_succeed_ends_the_wait() {
        let waits = |reason: &str, message: &str| {
            let state = serde_json::json!({ "waiting": { "reason": reason, "message": message } });
            progress(
                &serde_json::json!({ "status": { "containerStatuses": [{ "state": state }] } }),
            )
            .is_ok()
        };
        assert!(
            waits("ErrImagePull", "pull QPS exceeded")
                && waits("ImagePullBackOff", "Back-off pulling image")
        );
        assert!(
            !waits("ErrImagePull", "not found")
                && !waits("ImagePullBackOff", "Back-off: ErrImagePull: denied")
        );
    }
}
