apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
nameSuffix: -caster
labels:
  - pairs:
      app.kubernetes.io/instance: caster
    includeSelectors: true
# The name holds a hash of the file, so a changed plant file replaces the pod.
configMapGenerator:
  - name: plant
    files: [plant.toml]
images:
  - name: steelsight
    newName: registry.plant.example/steelsight
    newTag: cuda
patches:
  - path: cameras.yaml
