apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tiergate.metadata" . | nindent 2 }}
data:
  tiergate.yaml: {{ .Values.settings | toJson }}
