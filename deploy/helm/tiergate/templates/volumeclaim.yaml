{{- if .Values.sqlite.enabled }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "tiergate.metadata" . | nindent 2 }}
  annotations:
    # The ledger outlives "helm uninstall".
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.sqlite.storageClassName }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.sqlite.size | quote }}}
{{- end }}
