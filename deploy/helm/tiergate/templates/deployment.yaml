{{- if and .Values.sqlite.enabled (gt (int .Values.replicas) 1) }}
{{- fail "SQLite serves one replica: set replicas to 1, or use PostgreSQL and Redis" }}
{{- end }}
{{- $secret := required "set secretName to the Secret that holds the gateway's keys" .Values.secretName }}
{{- $keys := list "META_API_KEY" "TIERGATE_ADMIN_KEY" }}
{{- if not .Values.sqlite.enabled }}
{{- $keys = concat $keys (list "TIERGATE_DATABASE_URL" "TIERGATE_REDIS_URL") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tiergate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.sqlite.enabled }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  progressDeadlineSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 600 }}
  selector:
    matchLabels:
      {{- include "tiergate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tiergate.labels" . | nindent 8 }}
      annotations:
        # The gateway does not watch its file, so new settings replace the pods.
        checksum/settings: {{ sha256sum .Values.settings | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # The drain, and time to settle the last calls.
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 60 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tiergate
          image: "{{ required "set image.repository to an image built from deploy/Dockerfile" .Values.image.repository }}:{{ required "set image.tag" .Values.image.tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/tiergate/tiergate.yaml]
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - secretRef: {name: {{ $secret | quote }}}
          env:
            # Named one by one, so that a pod does not start without them.
            {{- range $keys }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: {name: {{ $secret | quote }}, key: {{ . }}}
            {{- end }}
            - {name: TIERGATE_LISTEN, value: ":8080"}
            {{- if .Values.sqlite.enabled }}
            - {name: TIERGATE_DATA_DIR, value: /var/lib/tiergate/data}
            {{- else }}
            # Unwritable: were the database's URL empty, each pod would keep a ledger of its own.
            - {name: TIERGATE_DATA_DIR, value: /set-TIERGATE_DATABASE_URL-in-the-secret}
            {{- end }}
            - {name: TIERGATE_SHUTDOWN_DELAY, value: "{{ int .Values.drain.delaySeconds }}s"}
            - {name: TIERGATE_SHUTDOWN_TIMEOUT, value: "{{ int .Values.drain.timeoutSeconds }}s"}
            - {name: GOMEMLIMIT, value: {{ .Values.goMemLimit | quote }}}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          # Migrations and large guard indexes come before the first answer.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          # Not /readyz: a restart would not bring the database back, and would cut streams.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/tiergate, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.sqlite.enabled }}
            - {name: data, mountPath: /var/lib/tiergate}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "tiergate.name" . }}}
        - name: tmp
          emptyDir: {}
        {{- if .Values.sqlite.enabled }}
        - name: data
          persistentVolumeClaim: {claimName: {{ include "tiergate.name" . }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tiergate.selector" . | nindent 14 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}:
        {{- toYaml $value | nindent 8 }}
      {{- end }}
      {{- end }}
