apiVersion: v1
kind: ConfigMap
metadata:
  name: $APP-settings
  namespace: $NAMESPACE
  labels: {shop: $APP}
data:
  CURRENCY: EUR
  PAGE_SIZE: "50"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: $APP-routes
  namespace: $NAMESPACE
  labels: {shop: $APP}
data:
  routes.txt: "$ROUTES"
---
apiVersion: v1
kind: Secret
metadata:
  name: $APP
  namespace: $NAMESPACE
  labels: {shop: $APP}
stringData:
  DATABASE_PASSWORD: not-a-real-one
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: $APP
  namespace: $NAMESPACE
  labels: {shop: $APP}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: $APP
  namespace: $NAMESPACE
  labels: {shop: $APP}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: $APP
  namespace: $NAMESPACE
  labels: {shop: $APP}
subjects:
  - kind: ServiceAccount
    namespace: $NAMESPACE
    name: $APP
roleRef:
  kind: Role
  apiGroup: rbac.authorization.k8s.io
  name: $APP
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: $APP
  namespace: $NAMESPACE
  labels: {shop: $APP}
spec:
  replicas: 1
  selector:
    matchLabels: {shop: $APP}
  template:
    metadata:
      labels: {shop: $APP}
    spec:
      serviceAccountName: $APP
      containers:
        - name: web
          image: $IMAGE
          envFrom:
            - secretRef: {name: $APP}
            - configMapRef: {name: $APP-settings}
          ports:
            - containerPort: 3000
              name: web
          livenessProbe:
            httpGet: {port: web, path: /alive}
          resources:
            limits: {cpu: "1", memory: 256Mi}
            requests: {cpu: 50m, memory: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: $APP
  namespace: $NAMESPACE
  labels: {shop: $APP}
spec:
  ports:
    - port: 443
      targetPort: web
  selector: {shop: $APP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: $APP
  namespace: $NAMESPACE
  labels: {shop: $APP}
spec:
  podSelector:
    matchLabels: {shop: $APP}
  ingress:
    - ports:
        - port: web
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: $APP
  namespace: $NAMESPACE
  labels: {shop: $APP}
spec:
  selector:
    matchLabels: {shop: $APP}
  maxUnavailable: 50%
