apiVersion: v1
kind: Secret
metadata: {name: database}
stringData: {password: "{{PASSWORD}}", token: "{{TOKEN}}"}
---
apiVersion: v1
kind: Service
metadata: {name: frontend}
spec:
  selector: {app: frontend}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: frontend}
spec:
  selector:
    matchLabels: {app: frontend}
  template:
    metadata:
      labels: {app: frontend}
    spec:
      containers:
        - name: frontend
          image: "{{IMAGE}}"
          env: [{name: BACKEND, value: "{{BACKEND}}"}]
