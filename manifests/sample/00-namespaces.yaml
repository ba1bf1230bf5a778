apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
# Tenants submit their Jobs here.
apiVersion: v1
kind: Namespace
metadata:
  name: shop-jobs
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: tenants
  namespace: shop-jobs
spec:
  hard:
    pods: "20"
