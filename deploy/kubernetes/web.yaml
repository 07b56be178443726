apiVersion: apps/v1
kind: Deployment
metadata:
  name: agenda-web
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: agenda, app.kubernetes.io/component: web}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agenda, app.kubernetes.io/component: web}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      terminationGracePeriodSeconds: 70
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: agenda, app.kubernetes.io/component: web}
      volumes:
        - {name: home, emptyDir: {}}
      initContainers:
        - name: migrate
          image: agenda
          args: [agenda, migrate]
          envFrom:
            - configMapRef: {name: agenda}
            - secretRef: {name: agenda}
          volumeMounts:
            - {name: home, mountPath: /var/lib/agenda}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      containers:
        - name: web
          image: agenda
          args: [agenda, web]
          envFrom:
            - configMapRef: {name: agenda}
            - secretRef: {name: agenda}
          volumeMounts:
            - {name: home, mountPath: /var/lib/agenda}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: 100m, memory: 384Mi}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Its timeout is above the slowest probe's deadline, and it fails within the drain delay.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
---
apiVersion: v1
kind: Service
metadata:
  name: agenda-web
spec:
  selector: {app.kubernetes.io/name: agenda, app.kubernetes.io/component: web}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agenda-web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: agenda, app.kubernetes.io/component: web}
