{{- if .Values.gateway.enabled }}
{{- $gateway := .Values.gateway }}
{{- $name := .Release.Name }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-shared
data:
  policy.toml: {{ $gateway.policy | quote }}
  {{- with $gateway.within }}
  within.toml: {{ . | quote }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-policies
data:
  {{- range $client, $policy := $gateway.policies }}
  {{ printf "%s.toml" $client | quote }}: {{ $policy | quote }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {app.kubernetes.io/name: hb-proxy, app.kubernetes.io/instance: {{ $name | quote }}}
  ports: [{name: proxy, port: 3128}]
{{- range until (int $gateway.replicas) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ . }}
spec:
  selector: {statefulset.kubernetes.io/pod-name: {{ $name }}-{{ . }}}
  # A replica that drains still takes answers.
  publishNotReadyAddresses: true
  ports: [{name: approvals, port: 8443}]
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
spec:
  replicas: {{ $gateway.replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: hb-proxy, app.kubernetes.io/instance: {{ $name | quote }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hb-proxy, app.kubernetes.io/instance: {{ $name | quote }}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: proxy
          image: {{ required "Set gateway.image to the image of scripts/package." $gateway.image | quote }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          args:
            - serve
            - --listen=0.0.0.0:3128
            - --tls-name={{ $name }}.{{ .Release.Namespace }}.svc
            - --state=/var/lib/hb/state
            - --control=/tmp/control.sock
            - --log-format=json
            - --policy=/etc/hb/shared/policy.toml
            - --policies=/etc/hb/policies
            - --client-secrets=/etc/hb/client-secrets
            - --client-auth=/etc/hb/secret/logins
            - --ca-cert=/etc/hb/secret/ca.pem
            - --ca-key=/etc/hb/secret/ca.key
            - --approvers=/etc/hb/secret/approvers.toml
            - --approvals=0.0.0.0:8443
            - {{ $gateway.approvalsUrl | default (printf "http://$(POD_NAME).%s.svc:8443" .Release.Namespace) | printf "--approvals-url=%s" | quote }}
            {{- if $gateway.within }}
            - --within=/etc/hb/shared/within.toml
            {{- end }}
            {{- if not $gateway.storage }}
            - --audit=/dev/stdout
            {{- end }}
            {{- if $gateway.metricsClients }}
            - --metrics=0.0.0.0:9128
            {{- end }}
            {{- range $gateway.metricsClients }}
            - {{ printf "--metrics-clients=%s" . | quote }}
            {{- end }}
            {{- range $gateway.options }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - {name: proxy, containerPort: 3128}
            - {name: approvals, containerPort: 8443}
            - {name: metrics, containerPort: 9128}
          # /healthz answers only the listed addresses, and a kubelet's depends on the network plugin.
          readinessProbe:
            tcpSocket: {port: proxy}
            periodSeconds: 2
          livenessProbe:
            exec: {command: [hb-proxy, holds, --control, /tmp/control.sock, --json]}
            periodSeconds: 20
            timeoutSeconds: 10
          resources: {{ toJson $gateway.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/hb}
            - {name: tmp, mountPath: /tmp}
            - {name: shared, mountPath: /etc/hb/shared}
            - {name: policies, mountPath: /etc/hb/policies}
            - {name: secret, mountPath: /etc/hb/secret}
            - {name: client-secrets, mountPath: /etc/hb/client-secrets}
            {{- range $client, $_ := $gateway.clientSecrets }}
            - {name: of-{{ sha256sum $client | trunc 12 }}, mountPath: {{ printf "/etc/hb/client-secrets/%s" $client | quote }}}
            {{- end }}
      volumes:
        {{- if not $gateway.storage }}
        - {name: state, emptyDir: {}}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        - {name: client-secrets, emptyDir: {}}
        - {name: shared, configMap: {name: {{ $name }}-shared}}
        - {name: policies, configMap: {name: {{ $name }}-policies}}
        - name: secret
          secret: {secretName: {{ required "Set gateway.secret to a Secret with logins, approvers.toml, ca.pem and ca.key." $gateway.secret | quote }}, defaultMode: 288}
        {{- range $client, $secret := $gateway.clientSecrets }}
        - name: of-{{ sha256sum $client | trunc 12 }}
          # One that is missing closes only its own client.
          secret: {secretName: {{ $secret | quote }}, optional: true, defaultMode: 288}
        {{- end }}
  {{- if $gateway.storage }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $gateway.storage | quote }}}}
        {{- with $gateway.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
  {{- end }}
{{- end }}
