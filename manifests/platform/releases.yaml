apiVersion: eksapply.io/v1
kind: HelmRelease
metadata: {name: database, namespace: shop}
spec:
  chart: ./charts/database
  values: {size: 2Gi}
---
apiVersion: eksapply.io/v1
kind: HelmRelease
metadata: {name: cache, namespace: shop}
spec:
  chart: ./charts/cache
