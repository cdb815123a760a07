# The trueup worker, with Microsoft Entra Workload ID. Replace each value marked "yours", then:
#   kubectl apply --filename deploy/kubernetes/worker.yaml
# Run it in a cluster that it does not manage itself.
apiVersion: v1
kind: Namespace
metadata:
  name: trueup
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trueup
  namespace: trueup
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000  # yours
automountServiceAccountToken: false  # The worker never calls this cluster's API.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trueup
  namespace: trueup
data:
  TEMPORAL_ADDRESS: temporal-frontend.temporal.svc:7233  # yours
  TEMPORAL_NAMESPACE: trueup  # yours
  TRUEUP_AZURE_SUBSCRIPTIONS: 00000000-0000-0000-0000-000000000000  # yours, with commas between them
  AZURE_TOKEN_CREDENTIALS: WorkloadIdentityCredential  # This keeps the worker from using the node's identity.
  TRUEUP_SEALING_KEYS_FILE: /etc/trueup/sealing/keys
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trueup-worker
  namespace: trueup
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: trueup}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trueup
        azure.workload.identity/use: "true"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      serviceAccountName: trueup
      enableServiceLinks: false  # Service links would add TRUEUP_* and TEMPORAL_* variables of their own.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: trueup}
      containers:
        - name: worker
          image: registry.example.com/trueup:0.2.0  # yours, built from the Dockerfile
          envFrom:
            - configMapRef: {name: trueup}
            # This Secret holds TEMPORAL_API_KEY, or TEMPORAL_TLS_CLIENT_CERT_DATA and TEMPORAL_TLS_CLIENT_KEY_DATA.
            # It holds Outscale's keys too, if you use Outscale.
            # To send events to a webhook, add TRUEUP_WEBHOOK_URL and TRUEUP_WEBHOOK_SECRET to it.
            - secretRef: {name: trueup, optional: true}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: sealing, mountPath: /etc/trueup/sealing, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        # Only clusters with spec.kubernetes need this Secret. Make it as follows, and keep a copy of the key:
        #   openssl rand -base64 32 > keys
        #   kubectl --namespace trueup create secret generic trueup-sealing --from-file keys
        - name: sealing
          secret: {secretName: trueup-sealing, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trueup-worker
  namespace: trueup
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: trueup}
