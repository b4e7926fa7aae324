{{- define "tiergate.name" -}}
{{- ternary .Release.Name (printf "%s-tiergate" .Release.Name) (contains "tiergate" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "tiergate.selector" -}}
app.kubernetes.io/name: tiergate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "tiergate.labels" -}}
{{ include "tiergate.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "tiergate.metadata" -}}
name: {{ include "tiergate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "tiergate.labels" . | nindent 2 }}
{{- end -}}
