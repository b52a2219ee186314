apiVersion: v1
kind: Service
metadata: {name: watchnext}
spec:
  selector: {app: watchnext, role: api}
  ports: [{name: http, port: 80, targetPort: http}]
---
# Only pods with this label, in any namespace, may reach the roles: your backend and Prometheus.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: watchnext}
spec:
  podSelector: {matchLabels: {app: watchnext}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {}
          podSelector: {matchLabels: {watchnext-client: "true"}}
