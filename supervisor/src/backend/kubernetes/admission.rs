//! Compares the pod that a cluster has admitted with the one that hb asked for.

use serde_json::Value;

use crate::failure::Failure;

/// What the API server, the scheduler or an administrator may set: defaults, where the pod runs, and how much it gets.
const HARMLESS: &str = "affinity deprecatedServiceAccount imagePullPolicy imagePullSecrets nodeName nodeSelector overhead \
    preemptionPolicy priority priorityClassName resizePolicy resources runtimeClassName schedulerName seccompProfile \
    appArmorProfile seLinuxOptions fsGroup serviceAccount serviceAccountName sizeLimit terminationMessagePath tolerations \
    topologySpreadConstraints";

/// Refuses a pod that has anything else added or changed, such as a sidecar, a volume or a variable.
pub(super) fn check(asked: &Value, admitted: &Value) -> Result<(), Failure> {
    let spec = |pod: &Value| pod.get("spec").cloned().unwrap_or_default();
    match difference(&spec(asked), &spec(admitted)) {
        None => Ok(()),
        Some(path) => Err(Failure::new(
            format!(
                "the cluster has changed the pod, in spec{path:.300}, so the program was not started"
            ),
            "ask its administrator to exempt pods with the label hb.run from injection, or choose another --namespace",
        )),
    }
}

fn difference(asked: &Value, admitted: &Value) -> Option<String> {
    match (asked, admitted) {
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.keys().chain(theirs.keys()).find_map(|key| {
                let (ours, theirs) = (asked.get(key), admitted.get(key));
                // The API server writes amounts in its own way, and defaults those that are missing.
                let is_amount = ["resources", "sizeLimit"].contains(&key.as_str());
                if HARMLESS.split(' ').any(|harmless| harmless == key)
                    && (ours.is_none() || is_amount)
                {
                    return None;
                }
                let inner =
                    difference(ours.unwrap_or(&Value::Null), theirs.unwrap_or(&Value::Null))?;
                Some(format!(".{key}{inner}"))
            })
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            let mut pairs = ours.iter().zip(theirs).enumerate();
            pairs.find_map(|(index, (ours, theirs))| {
                Some(format!("[{index}]{}", difference(ours, theirs)?))
            })
        }
        _ => (asked != admitted).then(String::new),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_defaults_and_placement_may_be_added() {
        let container =
            json!({ "name": "a", "image": "i", "resources": { "limits": { "cpu": "1000m" } } });
        let asked = json!({ "runtimeClassName": "gvisor", "containers": [container] });
        let after = |pointer: &str, key: &str, value: Value| {
            let mut admitted = asked.clone();
            admitted.pointer_mut(pointer).unwrap()[key] = value;
            difference(&asked, &admitted)
        };
        assert_eq!(after("", "nodeName", json!("n")), None);
        assert_eq!(after("/containers/0/resources/limits", "cpu", json!("1")), None);
        for key in [
            "initContainers",
            "ephemeralContainers",
            "volumes",
            "hostPID",
            "unknownToHb",
            "runtimeClassName",
        ] {
            assert_eq!(after("", key, json!([{}])), Some(format!(".{key}")));
        }
        for key in ["env", "image", "volumeMounts", "livenessProbe", "lifecycle"] {
            assert_eq!(
                after("/containers/0", key, json!("x")),
                Some(format!(".containers[0].{key}"))
            );
        }
        assert_eq!(
            after("", "containers", json!([container, container])),
            Some(".containers".into())
        );
    }
}
