# A Dask cluster with TLS, for the Dask operator. Its scheduler's service is seaglass-scheduler.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: seaglass
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &not-root
        runAsNonRoot: true
        fsGroup: 1000
      volumes: &certificates
        - name: tls
          secret:
            secretName: seaglass-tls
            defaultMode: 0440
      containers:
        - name: scheduler
          image: seaglass:0.2.0.dev0
          # The operator calls the HTTP port to scale down, so that port stays open.
          command: [dask, scheduler, --protocol, tls, --no-dashboard]
          args: &tls
            - --tls-ca-file=/srv/tls/ca.pem
            - --tls-cert=/srv/tls/cert.pem
            - --tls-key=/srv/tls/key.pem
          volumeMounts: &mounts
            - { name: tls, mountPath: /srv/tls, readOnly: true }
          ports:
            - { name: tcp-comm, containerPort: 8786, protocol: TCP }
            - { name: http-dashboard, containerPort: 8787, protocol: TCP }
          readinessProbe:
            httpGet: { port: http-dashboard, path: /health }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: seaglass
        dask.org/component: scheduler
      ports:
        - { name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP }
        - { name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP }
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      securityContext: *not-root
      volumes: *certificates
      containers:
        - name: worker
          image: seaglass:0.2.0.dev0
          command:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=1
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          args: *tls
          env: # in place of the operator's own, which is a tcp:// address
            - { name: DASK_SCHEDULER_ADDRESS, value: "tls://seaglass-scheduler:8786" }
          envFrom:
            - secretRef: { name: seaglass-storage }
          volumeMounts: *mounts
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 4Gi }
