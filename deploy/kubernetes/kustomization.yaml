# Set the image and the addresses, create the secret that docs/cluster.md describes, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [roles.yaml, network.yaml]
images:
  - {name: watchnext, newName: registry.example.com/watchnext, newTag: 0.1.0}
configMapGenerator:
  - name: watchnext
    literals:
      - WATCHNEXT_KAFKA=kafka:9092
      - WATCHNEXT_MODELS=s3://your-bucket/watchnext
