apiVersion: v1
kind: ConfigMap
metadata:
  name: web-config
  namespace: shop
data:
  currency: EUR
  log-format: "{{level}} {{message}}" # lower-case braces are content, not a gate
---
apiVersion: v1
kind: Secret
metadata:
  name: web-session
  namespace: shop
  annotations:
    eksapply.io/generate-keys: signing-key
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations:
    eksapply.io/autoscaled: "true" # replicas is only where it starts
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: web
      automountServiceAccountToken: true
      containers:
        - name: web
          image: registry.k8s.io/pause:3.10
          ports:
            - {name: http, containerPort: 8080}
          env:
            - {name: AWS_ROLE_ARN, value: "arn:aws:iam::111122223333:role/shop-web"}
            - {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /var/run/aws/token}
          envFrom:
            - configMapRef: {name: web-config}
            - secretRef: {name: web-session}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          volumeMounts:
            - {name: aws-token, mountPath: /var/run/aws, readOnly: true}
      volumes:
        - name: aws-token
          projected:
            sources:
              - serviceAccountToken: {audience: sts.amazonaws.com, path: token}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
  namespace: shop
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
