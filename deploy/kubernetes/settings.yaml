apiVersion: v1
kind: ConfigMap
metadata:
  name: agenda
data:
  AGENDA_HA_ENABLED: "true"
  AGENDA_TIMEZONE: UTC
  AGENDA_LOG_FORMAT: json
  # Add the name under which your ingress serves it.
  AGENDA_ALLOWED_HOSTS: agenda-web,localhost
  DEPLOYMENT_MODE: kubernetes
  # Each terminationGracePeriodSeconds must exceed these three together, plus 10.
  READYZ_DRAIN_DELAY_SEC: "12"
  AGENDA_DRAIN_GRACE: "30"
  AGENDA_STOP_GRACE: "5"
