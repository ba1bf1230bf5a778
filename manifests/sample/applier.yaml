# A small shop that uses each feature once. It needs no replacement; two turn features on:
#   {{CACHE_ENDPOINT}}  a host name, for 40-cache.yaml
#   {{REPORT_SCHEDULE}} a cron schedule, for post-helm-report.yaml
name: sample

features:
  - gate: CACHE_ENDPOINT
    phase: base
    prune:
      - {apiVersion: v1, kind: Service, namespace: shop, name: cache}
      - {apiVersion: v1, kind: ConfigMap, namespace: shop, name: cache}
  - gate: REPORT_SCHEDULE
    phase: post-helm
    prune:
      - {apiVersion: batch/v1, kind: CronJob, namespace: shop, name: report}

legacy:
  - {apiVersion: v1, kind: ConfigMap, namespace: shop, name: web-config-v1}

# An add-on that reads its configuration only when it starts. A cluster may lack it.
restart:
  - {apiVersion: apps/v1, kind: DaemonSet, namespace: shop, name: log-agent}

# The entrance goes first, while its controller can still remove the load balancer.
teardown:
  - {apiVersion: sample.eksapply.io/v1, kind: Entrance, namespace: shop, name: public}
  - {apiVersion: v1, kind: Service, namespace: shop, name: web}

credentials:
  deployments:
    - {namespace: shop, name: web, serviceAccount: web}

policy:
  allowedNamespaces: [shop-jobs]
  maxCPU: 4
  maxMemory: 8Gi
  podDefaults:
    securityContext:
      seccompProfile: {type: RuntimeDefault}
