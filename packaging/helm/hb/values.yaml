imagePullSecrets: []

gateway:
  enabled: true
  # The image of scripts/package, by its name in your registry.
  image: ""
  replicas: 2
  # A Secret of yours with four keys: logins, approvers.toml, ca.pem and ca.key.
  secret: ""
  # The policy of each client that has none of its own. Unless there is a `within`, only the private addresses that
  # this opens can be opened by any other.
  policy: |
    default = "blocked"
  # A policy that narrows all others.
  within: ""
  # Each client's own policy, by its name.
  policies: {}
  # The name of each client's Secret, by the client's name. Its keys are the files that the policy names.
  clientSecrets: {}
  # Where approvers reach one replica. The default works only inside the cluster. Each replica has a Service of its own
  # name for an Ingress to lead to, as in https://hb.example.org/$(POD_NAME)
  approvalsUrl: ""
  # The address ranges that may read the metrics, on port 9128.
  metricsClients: []
  # More options for `hb-proxy serve`.
  options: []
  # Each replica's volume, for its audit log and its lasting answers. With none, the log goes to stdout.
  storage: 5Gi
  storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

runs:
  enabled: true
  # The chart makes this namespace. Whoever may start a run there can read its Secrets, so keep none in it.
  namespace: hb-runs
  # Who may start runs, as a RoleBinding names them.
  subjects: []
  # The image of `hb-supervisor image build guest`. It puts the seccomp profile on each node.
  guestImage: ""
  # The kubelet's --root-dir.
  kubeletFolder: /var/lib/kubelet
  # The Pod Security level of the namespace. `--apparmor-profile unconfined` needs privileged.
  podSecurity: restricted
