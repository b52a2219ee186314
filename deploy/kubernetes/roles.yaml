apiVersion: apps/v1
kind: Deployment
metadata: {name: watchnext-api}
spec:
  replicas: 2
  selector: {matchLabels: {app: watchnext, role: api}}
  template:
    metadata:
      labels: {app: watchnext, role: api}
    spec:
      # A service named watchnext would otherwise set WATCHNEXT_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true}
      containers:
        - name: api
          image: watchnext
          args: [api]
          envFrom: [{configMapRef: {name: watchnext}}, {secretRef: {name: watchnext}}]
          ports: [{name: http, containerPort: 8000}]
          resources: {requests: {cpu: "1", memory: 2Gi}}
          startupProbe: {httpGet: {path: /healthz, port: http}, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: watchnext-worker}
spec:
  replicas: 2
  selector: {matchLabels: {app: watchnext, role: worker}}
  template:
    metadata:
      labels: {app: watchnext, role: worker}
    spec:
      # A service named watchnext would otherwise set WATCHNEXT_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true}
      containers:
        - name: worker
          image: watchnext
          args: [worker]
          envFrom: [{configMapRef: {name: watchnext}}, {secretRef: {name: watchnext}}]
          ports: [{name: http, containerPort: 8001}]
          resources: {requests: {cpu: "1", memory: 512Mi}}
          startupProbe: {httpGet: {path: /metrics, port: http}, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /metrics, port: http}, timeoutSeconds: 10, failureThreshold: 6}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: watchnext-learner}
spec:
  replicas: 2
  selector: {matchLabels: {app: watchnext, role: learner}}
  template:
    metadata:
      labels: {app: watchnext, role: learner}
    spec:
      # A service named watchnext would otherwise set WATCHNEXT_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true}
      containers:
        - name: learner
          image: watchnext
          args: [learner]
          envFrom: [{configMapRef: {name: watchnext}}, {secretRef: {name: watchnext}}]
          ports: [{name: http, containerPort: 8002}]
          resources: {requests: {cpu: "1", memory: 4Gi}}
          startupProbe: {httpGet: {path: /metrics, port: http}, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /metrics, port: http}, timeoutSeconds: 10, failureThreshold: 6}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: watchnext-retrainer}
spec:
  replicas: 1
  selector: {matchLabels: {app: watchnext, role: retrainer}}
  template:
    metadata:
      labels: {app: watchnext, role: retrainer}
    spec:
      # A service named watchnext would otherwise set WATCHNEXT_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true}
      containers:
        - name: retrainer
          image: watchnext
          args: [retrainer]
          envFrom: [{configMapRef: {name: watchnext}}, {secretRef: {name: watchnext}}]
          ports: [{name: http, containerPort: 8003}]
          resources: {requests: {cpu: "1", memory: 2Gi}}
          startupProbe: {httpGet: {path: /metrics, port: http}, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /metrics, port: http}, timeoutSeconds: 10, failureThreshold: 6}
