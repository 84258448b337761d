# One Steelsight. Each furnace or caster is a directory beside this one, which adds its plant file.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, volume.yaml]
labels:
  - pairs:
      app.kubernetes.io/name: steelsight
    includeSelectors: true
