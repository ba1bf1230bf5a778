{{- define "heavy.name" -}}
{{- printf "%s-%s" (.root.Values.nameOverride | default .root.Release.Name) .part | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "heavy.selector" -}}
app.kubernetes.io/instance: {{ .root.Release.Name }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{- define "heavy.labels" -}}
{{ include "heavy.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.Version | quote }}
helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version }}
{{- with .root.Values.commonLabels }}
{{ tpl (toYaml .) $.root }}
{{- end }}
{{- end }}

{{- define "heavy.metadata" -}}
metadata:
  name: {{ include "heavy.name" . }}
  labels: {{- include "heavy.labels" . | nindent 4 }}
{{- end }}
