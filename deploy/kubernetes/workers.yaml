# Each pod is an executor and a Beat. Tags name it by its pod: agenda-worker-0 and so on.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agenda-worker
spec:
  serviceName: agenda-worker
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: agenda, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agenda, app.kubernetes.io/component: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "4007"}
    spec:
      terminationGracePeriodSeconds: 70
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: agenda, app.kubernetes.io/component: worker}
      volumes:
        - {name: home, emptyDir: {}}
      containers:
        - name: worker
          image: agenda
          # The UUID follows from the pod's name, so a pod that is replaced keeps its tags and its history.
          args:
            - sh
            - -ec
            - |
              AGENDA_EXECUTOR_UUID=`python -c 'import sys, uuid; print(uuid.uuid5(uuid.NAMESPACE_DNS, sys.argv[1]))' \
                "$AGENDA_EXECUTOR_NAME.$POD_NAMESPACE"`
              export AGENDA_EXECUTOR_UUID
              exec agenda up --no-web
          env:
            - {name: AGENDA_EXECUTOR_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          envFrom:
            - configMapRef: {name: agenda}
            - secretRef: {name: agenda}
          volumeMounts:
            - {name: home, mountPath: /var/lib/agenda}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          ports:
            - {name: health, containerPort: 4007}
          resources:
            requests: {cpu: 250m, memory: 768Mi}
          startupProbe:
            httpGet: {path: /health, port: health}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /health, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Its timeout is above the slowest probe's deadline, and it fails within the drain delay.
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
---
apiVersion: v1
kind: Service
metadata:
  name: agenda-worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: agenda, app.kubernetes.io/component: worker}
  ports:
    - {name: health, port: 4007, targetPort: health}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agenda-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: agenda, app.kubernetes.io/component: worker}
