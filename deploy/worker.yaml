# An open run belongs to one worker's LONGHAUL_HOME. A StatefulSet gives that volume to
# the pod's replacement, and never to two pods at once.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: longhaul, namespace: longhaul}
spec:
  serviceName: longhaul
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: longhaul}
  template:
    metadata:
      labels: {app.kubernetes.io/name: longhaul}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      serviceAccountName: longhaul
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: longhaul:dev
          args:
            - worker
            - --listen=:9090
            - --log-format=json
            - --results=$(RESULTS)
            - --refuse-code
            - --allow-namespace=$(POD_NAMESPACE)
            - --allow-store=$(RESULTS)
          env:
            # Kubernetes' client takes this for the namespace of a test that names none.
            - {name: POD_NAMESPACE, value: longhaul-tests}
            - {name: LONGHAUL_HOME, value: /var/lib/longhaul/home}
            - {name: LONGHAUL_CACHE, value: /var/lib/longhaul/cache}
          envFrom:
            - configMapRef: {name: longhaul}
            - secretRef: {name: longhaul, optional: true}
          ports: [{name: http, containerPort: 9090}]
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          # It is slow to give up, since a restart also ends the processes of the open runs.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 12
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/longhaul}
            - {name: tmp, mountPath: /tmp}
      volumes: [{name: tmp, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: longhaul
  namespace: longhaul
  labels: {app.kubernetes.io/name: longhaul}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: longhaul}
  ports: [{name: http, port: 9090}]
