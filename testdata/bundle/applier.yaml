name: shop

teardown:
  - {apiVersion: networking.k8s.io/v1, kind: Ingress, namespace: shop, name: web}

policy:
  allowedNamespaces: [default]
