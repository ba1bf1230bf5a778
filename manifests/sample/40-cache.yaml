apiVersion: v1
kind: ConfigMap
metadata:
  name: cache
  namespace: shop
data:
  endpoint: "{{CACHE_ENDPOINT}}"
---
apiVersion: v1
kind: Service
metadata:
  name: cache
  namespace: shop
spec:
  type: ExternalName
  externalName: "{{CACHE_ENDPOINT}}"
