apiVersion: eksapply.io/v1
kind: HelmRelease
metadata: {name: podinfo, namespace: shop}
spec:
  chart: podinfo
  repository: https://stefanprodan.github.io/podinfo
  version: 6.10.2
  values:
    replicaCount: {{REPLICAS}}
