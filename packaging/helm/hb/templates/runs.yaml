{{- if .Values.runs.enabled }}
{{- $runs := .Values.runs }}
{{- if eq $runs.namespace .Release.Namespace }}
{{- fail "runs.namespace must not be the release's own, since whoever starts a run there could read the gateway's Secrets." }}
{{- end }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $runs.namespace | quote }}
  labels:
    pod-security.kubernetes.io/enforce: {{ $runs.podSecurity | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hb-runs, namespace: {{ $runs.namespace | quote }}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete]}
  # exec over WebSocket begins with a GET.
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hb-runs, namespace: {{ $runs.namespace | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hb-runs}
subjects: {{ toJson $runs.subjects }}
---
# A second layer. A sandbox has no network even where the network plugin ignores this.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all, namespace: {{ $runs.namespace | quote }}}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# It writes to each node's disk, so the release's namespace must allow hostPath.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-seccomp
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: hb-seccomp, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hb-seccomp, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
    spec:
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      containers:
        - name: install
          image: {{ required "Set runs.guestImage to the image of `hb-supervisor image build guest`." $runs.guestImage | quote }}
          args: [install-seccomp-profile, /profiles/guest.json]
          resources: {requests: {cpu: 1m, memory: 8Mi}, limits: {memory: 32Mi}}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts: [{name: profiles, mountPath: /profiles}]
      volumes:
        - name: profiles
          hostPath: {path: {{ printf "%s/seccomp/hb" $runs.kubeletFolder | quote }}, type: DirectoryOrCreate}
{{- end }}
