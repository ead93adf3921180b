{{- if and .Values.labelSocket.enabled (hasPrefix (printf "%s/" (clean .Values.labelSocket.hostPath)) (printf "%s/" (clean .Values.history.hostPath))) }}
{{- fail "history.hostPath must lie outside labelSocket.hostPath, which other pods mount" }}
{{- end }}
{{- $secrets := dict }}
{{- range $engine, $push := omit .Values.push "caConfigMap" }}
{{- if and $push.url $push.secret }}{{ $_ := set $secrets $engine $push.secret }}{{ end }}
{{- end }}
{{- if .Values.prometheus.enabled }}{{ $_ := set $secrets "access" (include "renderprof.accessSecret" .) }}{{ end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "renderprof.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "renderprof.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "renderprof.selector" . | nindent 6 }}
  # Two daemons can't share a node's history, so the old one stops first.
  updateStrategy:
    rollingUpdate: { maxUnavailable: 10%, maxSurge: 0 }
  template:
    metadata:
      labels: {{- include "renderprof.labels" . | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "renderprof.config" . | cat .Values.prometheus.serverName | sha256sum) }}
        {{- merge $checksum (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      hostPID: {{ .Values.hostPID | default false }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      priorityClassName: {{ toJson .Values.priorityClassName }}
      containers:
        - name: renderprof
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - daemon
            - --under-chart
            - --config=/etc/renderprof/config/config.toml
            - --label=host=$(NODE_NAME)
            {{- if .Values.prometheus.enabled }}
            - --http=$(POD_IP):{{ int .Values.prometheus.port }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            {{- if .Values.push.caConfigMap }}
            - { name: SSL_CERT_FILE, value: /etc/renderprof/authorities/ca.crt }
            {{- end }}
          {{- if .Values.prometheus.enabled }}
          ports:
            - { name: metrics, containerPort: {{ .Values.prometheus.port }} }
          {{- end }}
          securityContext:
            # Kubernetes gives capabilities to root alone.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                {{- range $name, $isWanted := .Values.capabilities }}
                {{- if $isWanted }}
                - {{ $name }}
                {{- end }}
                {{- end }}
            seccompProfile: { type: {{ .Values.seccompProfile }} }
            appArmorProfile: { type: {{ .Values.appArmorProfile }} }
            seLinuxOptions: { type: {{ toJson .Values.seLinuxType }} }
          # Opening a long history after a crash takes a while.
          startupProbe:
            exec: { command: [renderprof, status, --check=alive] }
            periodSeconds: 2
            timeoutSeconds: 20
            failureThreshold: 300
          readinessProbe:
            exec: { command: [renderprof, status, --check=ready] }
            periodSeconds: 60
            timeoutSeconds: 20
          livenessProbe:
            exec: { command: [renderprof, status, --check=alive] }
            periodSeconds: 60
            timeoutSeconds: 20
          # `kubectl describe pod` then shows why the daemon has exited.
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - { name: config, mountPath: /etc/renderprof/config, readOnly: true }
            - { name: history, mountPath: /var/lib/renderprof }
            - { name: tmp, mountPath: /tmp }
            - { name: run, mountPath: /run/renderprof }
            {{- if .Values.labelSocket.enabled }}
            - { name: labels, mountPath: /run/renderprof/labels }
            {{- end }}
            - { name: container-names, mountPath: /var/log/containers, readOnly: true }
            - { name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true }
            {{- range $name, $_ := $secrets }}
            - { name: {{ $name }}, mountPath: /etc/renderprof/{{ $name }}, readOnly: true }
            {{- end }}
            {{- if .Values.push.caConfigMap }}
            - { name: authorities, mountPath: /etc/renderprof/authorities, readOnly: true }
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ include "renderprof.name" . }} }
        - name: history
          hostPath: { path: {{ quote .Values.history.hostPath }}, type: DirectoryOrCreate }
        - { name: tmp, emptyDir: {} }
        - { name: run, emptyDir: {} }
        {{- if .Values.labelSocket.enabled }}
        - name: labels
          hostPath: { path: {{ quote .Values.labelSocket.hostPath }}, type: DirectoryOrCreate }
        {{- end }}
        # It holds only links, whose names tell each container's pod. The logs that they lead to are not mounted.
        - name: container-names
          hostPath: { path: /var/log/containers, type: Directory }
        # These tell a pod that is throttled from one that is starved.
        - name: cgroups
          hostPath: { path: /sys/fs/cgroup, type: Directory }
        {{- range $name, $secret := $secrets }}
        - name: {{ $name }}
          secret: { secretName: {{ quote $secret }}, defaultMode: 256 }
        {{- end }}
        {{- with .Values.push.caConfigMap }}
        - name: authorities
          configMap: { name: {{ quote . }} }
        {{- end }}
