# Runs the flows of the work pool `seaglass`, and fans them out over dask-cluster.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: seaglass-clusters
data:
  clusters.toml: |
    [default]
    kind = "existing"
    address = "tls://seaglass-scheduler:8786"
    wait = 300 # seconds for a worker's pod to start
    tls_ca = "/srv/tls/ca.pem"
    tls_cert = "/srv/tls/cert.pem"
    tls_key = "/srv/tls/key.pem"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: seaglass-prefect-worker
spec:
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: seaglass-prefect-worker
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
      volumes:
        - name: tls
          secret:
            secretName: seaglass-tls
            defaultMode: 0440
        - name: clusters
          configMap: { name: seaglass-clusters }
      containers:
        - name: worker
          image: seaglass:0.2.0.dev0
          command: [prefect, worker, start, --pool, seaglass, --type, process]
          env:
            - { name: SEAGLASS_CLUSTERS, value: /srv/clusters/clusters.toml }
            - { name: DO_NOT_TRACK, value: "1" }
            - { name: PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY, value: "false" }
          envFrom:
            - secretRef: { name: seaglass-storage }
            - secretRef: { name: seaglass-services }
          volumeMounts:
            - { name: tls, mountPath: /srv/tls, readOnly: true }
            - { name: clusters, mountPath: /srv/clusters, readOnly: true }
          resources:
            requests: { cpu: "2", memory: 4Gi }
