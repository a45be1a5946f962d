# A worker keeps nothing on disk, so a Deployment is enough.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nextread
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: nextread}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nextread}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "6066"}
    spec:
      enableServiceLinks: false # or Kubernetes sets NEXTREAD_PORT and others, which would be read as settings
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: nextread}
      containers:
        - name: worker
          image: nextread
          args: [run, --config, /etc/nextread/nextread.toml]
          env:
            - name: NEXTREAD_HTTP_ADVERTISE # where the other workers ask this one for its readers
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          envFrom:
            - secretRef: {name: nextread, optional: true} # NEXTREAD_HTTP_TOKEN and the broker's password
          ports:
            - {name: http, containerPort: 6066}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            preStop: # answers on until the Service has stopped sending requests
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi} # no CPU limit: throttling would hold up lists
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nextread, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: nextread}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: nextread
  labels: {app.kubernetes.io/name: nextread}
spec:
  selector: {app.kubernetes.io/name: nextread}
  ports:
    - {name: http, port: 6066, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nextread
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nextread}
