apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  namespace: shop
  annotations:
    eksapply.io/after: HelmRelease/database
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: public.ecr.aws/docker/library/postgres:17
          command: [psql, --host=database, --username=postgres, --command]
          args: ["CREATE TABLE IF NOT EXISTS versions (name text); INSERT INTO versions VALUES ('{{VERSION}}')"]
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: database, key: password}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations:
    eksapply.io/after: Job/migrate
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: public.ecr.aws/docker/library/nginx:{{VERSION}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  selector: {app: web}
  ports: [{port: 80}]
