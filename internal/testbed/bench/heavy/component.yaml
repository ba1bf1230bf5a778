{{- $context := dict "root" $ "part" "$PART" }}
{{- with .Values.$PART }}
{{- if .enabled }}
apiVersion: v1
kind: ServiceAccount
{{ include "heavy.metadata" $context }}
---
apiVersion: v1
kind: ConfigMap
{{ include "heavy.metadata" $context }}
data:
  {{- range $key, $value := .settings }}
  {{ $key }}: {{ $value | quote }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "heavy.metadata" $context }}
rules:
  {{- range list "pods" "services" "configmaps" "events" "nodes" "namespaces" }}
  - apiGroups: [""]
    resources: [{{ . }}]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "heavy.metadata" $context }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "heavy.name" $context }} }
subjects:
  - {kind: ServiceAccount, namespace: {{ $.Release.Namespace }}, name: {{ include "heavy.name" $context }} }
---
apiVersion: v1
kind: Service
{{ include "heavy.metadata" $context }}
spec:
  selector: {{- include "heavy.selector" $context | nindent 4 }}
  ports: [{name: web, port: 443, targetPort: web}]
---
apiVersion: apps/v1
kind: Deployment
{{ include "heavy.metadata" $context }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels: {{- include "heavy.selector" $context | nindent 6 }}
  template:
    metadata:
      labels: {{- include "heavy.labels" $context | nindent 8 }}
      annotations:
        checksum/settings: {{ toYaml .settings | sha256sum }}
    spec:
      serviceAccountName: {{ include "heavy.name" $context }}
      containers:
        - name: main
          image: {{ .image }}:{{ $.Chart.Version }}
          ports: [{name: web, containerPort: 8443}]
          resources: {{- toYaml .resources | nindent 12 }}
          env:
            {{- range $key, $_ := .settings }}
            - name: {{ $key | snakecase | upper }}
              valueFrom:
                configMapKeyRef: {name: {{ include "heavy.name" $context }}, key: {{ $key }} }
            {{- end }}
{{- if $.Capabilities.APIVersions.Has "monitoring.example.test/v1" | and .monitored }}
---
apiVersion: monitoring.example.test/v1
kind: Resource0
{{ include "heavy.metadata" $context }}
{{- end }}
{{- end }}
{{- end }}
