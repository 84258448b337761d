apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
nameSuffix: -furnace
labels:
  - pairs:
      app.kubernetes.io/instance: furnace
    includeSelectors: true
# The name holds a hash of the file, so a changed plant file replaces the pod.
configMapGenerator:
  - name: plant
    files: [plant.toml]
images:
  - name: steelsight
    newName: registry.plant.example/steelsight
    newTag: cpu
