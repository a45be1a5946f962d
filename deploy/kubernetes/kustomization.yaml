apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [workers.yaml]
images:
  - name: nextread
    newName: registry.example/nextread # where you pushed the image
    newTag: 0.1.0
configMapGenerator: # named after its content, so that a change rolls the workers
  - name: nextread
    files: [nextread.toml]
