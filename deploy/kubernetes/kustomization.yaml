# Needs a Secret named agenda, with DATABASE_URL, BROKER_URL and AGENDA_SECRET_KEY: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [settings.yaml, web.yaml, workers.yaml]
images:
  - name: agenda
    newName: agenda  # Where you pushed the image that the Dockerfile builds.
    newTag: 0.2.0
