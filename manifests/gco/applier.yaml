# The profile for GCO. Put this file beside GCO's manifests to have eksapply prune, restart,
# check and tear down the same objects as GCO's Python function.
name: gco
adopt: true
# GCO leaves a file out by giving any of its tokens no value.
unfilledTokens: skip

# When a gate has no replacement, its list is deleted from top to bottom, whoever made the
# objects. Keep a Certificate before its Secret, or cert-manager issues the Secret again, and a
# binding before its role.
features:
  # Claims, then their volumes, then the class. Whether the files survive is up to the
  # volumes' reclaim policy.
  - gate: FSX_FILE_SYSTEM_ID
    phase: base
    prune:
      - {apiVersion: v1, kind: PersistentVolumeClaim, namespace: default, name: gco-fsx-storage}
      - {apiVersion: v1, kind: PersistentVolumeClaim, namespace: gco-jobs, name: gco-fsx-storage}
      - {apiVersion: v1, kind: PersistentVolumeClaim, namespace: gco-system, name: gco-fsx-storage}
      - {apiVersion: v1, kind: PersistentVolume, name: gco-fsx-pv-default}
      - {apiVersion: v1, kind: PersistentVolume, name: gco-fsx-pv-jobs}
      - {apiVersion: v1, kind: PersistentVolume, name: gco-fsx-pv-system}
      - {apiVersion: storage.k8s.io/v1, kind: StorageClass, name: fsx-sc}

  - gate: VALKEY_ENDPOINT
    phase: base
    prune:
      - {apiVersion: v1, kind: ConfigMap, namespace: gco-system, name: gco-valkey}
      - {apiVersion: v1, kind: ConfigMap, namespace: gco-jobs, name: gco-valkey}
      - {apiVersion: v1, kind: ConfigMap, namespace: gco-inference, name: gco-valkey}

  - gate: AURORA_PGVECTOR_ENDPOINT
    phase: base
    prune:
      - {apiVersion: v1, kind: ConfigMap, namespace: gco-system, name: gco-aurora-pgvector}
      - {apiVersion: v1, kind: ConfigMap, namespace: gco-jobs, name: gco-aurora-pgvector}
      - {apiVersion: v1, kind: ConfigMap, namespace: gco-inference, name: gco-aurora-pgvector}

  - gate: VECTOR_STORE_TABLE_NAME
    phase: base
    prune:
      - {apiVersion: v1, kind: ConfigMap, namespace: gco-system, name: gco-vector-store}
      - {apiVersion: v1, kind: ConfigMap, namespace: gco-jobs, name: gco-vector-store}
      - {apiVersion: v1, kind: ConfigMap, namespace: gco-inference, name: gco-vector-store}

  - gate: CLUSTER_OBSERVABILITY_ENABLED
    phase: base
    prune:
      - {apiVersion: apps/v1, kind: DaemonSet, namespace: kube-system, name: dcgm-exporter}
      - {apiVersion: v1, kind: Service, namespace: kube-system, name: dcgm-exporter}
      - {apiVersion: v1, kind: ConfigMap, namespace: kube-system, name: dcgm-device-counters}
      - {apiVersion: storage.k8s.io/v1, kind: StorageClass, name: gco-observability-gp3}

  # The Slurm dashboard and alerts need two gates, so SLURM_ENABLED lists them too.
  - gate: CLUSTER_OBSERVABILITY_ENABLED
    phase: post-helm
    prune:
      - {apiVersion: batch/v1, kind: CronJob, namespace: monitoring, name: gco-grafana-admin-password-rotation}
      - {apiVersion: v1, kind: ConfigMap, namespace: monitoring, name: gco-dashboard-gpu}
      - {apiVersion: v1, kind: ConfigMap, namespace: monitoring, name: gco-dashboard-schedulers}
      - {apiVersion: v1, kind: ConfigMap, namespace: monitoring, name: gco-dashboard-keda}
      - {apiVersion: v1, kind: ConfigMap, namespace: monitoring, name: gco-dashboard-services}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, name: gco-prometheus-kueue-metrics}
      - {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, namespace: monitoring, name: gco-keda}
      - {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, namespace: monitoring, name: gco-volcano}
      - {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, namespace: monitoring, name: gco-kueue}
      - {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, namespace: monitoring, name: gco-kuberay}
      - {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, namespace: monitoring, name: gco-yunikorn}
      - {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, namespace: monitoring, name: gco-dcgm-exporter}
      - {apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, namespace: monitoring, name: gco-slurm-controller}
      - {apiVersion: v1, kind: ConfigMap, namespace: monitoring, name: gco-dashboard-slurm}
      - {apiVersion: monitoring.coreos.com/v1, kind: PrometheusRule, namespace: monitoring, name: gco-slurm-alerts}
      - {apiVersion: monitoring.coreos.com/v1, kind: PodMonitor, namespace: monitoring, name: gco-health-monitor}
      - {apiVersion: monitoring.coreos.com/v1, kind: PodMonitor, namespace: monitoring, name: gco-manifest-processor}
      - {apiVersion: monitoring.coreos.com/v1, kind: PodMonitor, namespace: monitoring, name: gco-inference-proxy}
      - {apiVersion: monitoring.coreos.com/v1, kind: PodMonitor, namespace: monitoring, name: gco-inference-monitor}
      - {apiVersion: v1, kind: Service, namespace: monitoring, name: grafana-tls}
      - {apiVersion: cert-manager.io/v1, kind: Certificate, namespace: monitoring, name: grafana-tls}
      - {apiVersion: v1, kind: Secret, namespace: monitoring, name: grafana-tls}
      - {apiVersion: cert-manager.io/v1, kind: Certificate, namespace: monitoring, name: gco-monitoring-trust}
      - {apiVersion: v1, kind: Secret, namespace: monitoring, name: gco-monitoring-trust}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespace: monitoring, name: gco-grafana-rotator}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, namespace: monitoring, name: gco-grafana-rotator}
      - {apiVersion: v1, kind: ServiceAccount, namespace: monitoring, name: gco-grafana-rotator}

  - gate: QUEUE_PROCESSOR_IMAGE
    phase: post-helm
    prune:
      - {apiVersion: keda.sh/v1alpha1, kind: ScaledJob, namespace: gco-system, name: sqs-queue-processor}

  # An autoscaler left behind would go on overriding the Deployment's replicas.
  - gate: MP_HPA_ENABLED
    phase: base
    prune:
      - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, namespace: gco-system, name: manifest-processor-hpa}

  # Each object refers to the next.
  - gate: KUEUE_ENABLED
    phase: post-helm
    prune:
      - {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, namespace: gco-jobs, name: gco-default}
      - {apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, name: gco-cluster-queue}
      - {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, name: gco-default-flavor}

  - gate: SLURM_ENABLED
    phase: base
    prune:
      - {apiVersion: storage.k8s.io/v1, kind: StorageClass, name: gco-slurm-gp3}

  # A Token does not own the Secret made from it, so both are listed, the Token first.
  - gate: SLURM_ENABLED
    phase: post-helm
    prune:
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespace: gco-jobs, name: gco-manifest-processor-slurm-token}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, namespace: gco-jobs, name: gco-manifest-processor-slurm-token}
      - {apiVersion: slinky.slurm.net/v1beta1, kind: Token, namespace: gco-jobs, name: slinky-slurm-token-gco-api}
      - {apiVersion: v1, kind: Secret, namespace: gco-jobs, name: slinky-slurm-token-gco-api}
      - {apiVersion: slinky.slurm.net/v1beta1, kind: Token, namespace: gco-jobs, name: slinky-slurm-token-client}
      - {apiVersion: v1, kind: Secret, namespace: gco-jobs, name: slinky-slurm-client-token}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-jobs, name: allow-slurm-cluster-internal}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-jobs, name: allow-slurm-client-to-restapi}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-jobs, name: allow-slurm-client-egress}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-jobs, name: allow-slurm-operator-to-restapi}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-jobs, name: allow-prometheus-to-slurm-controller}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-jobs, name: allow-manifest-processor-to-slurm-restapi}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-system, name: allow-manifest-processor-to-slurm-restapi}
      - {apiVersion: v1, kind: ConfigMap, namespace: monitoring, name: gco-dashboard-slurm}
      - {apiVersion: monitoring.coreos.com/v1, kind: PrometheusRule, namespace: monitoring, name: gco-slurm-alerts}

  # DESTROYS DATA: the StatefulSet takes the database's claim with it, and the Secret holds
  # the generated password. Only backups remain.
  - gate: SLURM_ACCOUNTING_DB_ENABLED
    phase: base
    prune:
      - {apiVersion: apps/v1, kind: StatefulSet, namespace: gco-jobs, name: slinky-slurm-mariadb}
      - {apiVersion: v1, kind: Service, namespace: gco-jobs, name: slinky-slurm-mariadb}
      - {apiVersion: v1, kind: Secret, namespace: gco-jobs, name: slinky-slurm-mariadb}

  - gate: SLURM_ACCOUNTING_BACKUP_ENABLED
    phase: post-helm
    prune:
      - {apiVersion: batch/v1, kind: CronJob, namespace: gco-jobs, name: slinky-slurm-accounting-backup}

  - gate: KUBEFLOW_TRAINER_ENABLED
    phase: post-helm
    prune:
      - {apiVersion: trainer.kubeflow.org/v1alpha1, kind: ClusterTrainingRuntime, name: torch-distributed}

  # DESTROYS DATA: the claim, which Helm leaves behind, holds MLflow's run metadata.
  # Artifacts in S3 stay. The Bundle precedes the ConfigMap that it would write again.
  - gate: MLFLOW_ENABLED
    phase: post-helm
    prune:
      - {apiVersion: v1, kind: PersistentVolumeClaim, namespace: monitoring, name: mlflow}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-jobs, name: allow-mlflow-clients}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: monitoring, name: mlflow-server}
      - {apiVersion: v1, kind: Service, namespace: monitoring, name: mlflow-tls}
      - {apiVersion: cert-manager.io/v1, kind: Certificate, namespace: monitoring, name: mlflow-tls}
      - {apiVersion: v1, kind: Secret, namespace: monitoring, name: mlflow-tls}
      - {apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle, name: gco-internal-ca}
      - {apiVersion: v1, kind: ConfigMap, namespace: gco-jobs, name: gco-internal-ca}
      - {apiVersion: cert-manager.io/v1, kind: Certificate, namespace: trust-manager, name: gco-internal-ca-source}
      - {apiVersion: v1, kind: Secret, namespace: trust-manager, name: gco-internal-ca-source}

  - gate: COST_MONITORING_ENABLED
    phase: base
    prune:
      - {apiVersion: apps/v1, kind: Deployment, namespace: gco-system, name: cost-monitor}
      - {apiVersion: v1, kind: Service, namespace: gco-system, name: cost-monitor}
      - {apiVersion: v1, kind: ServiceAccount, namespace: gco-system, name: gco-cost-monitor-sa}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-system, name: allow-manifest-processor-to-cost-monitor-ingress}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-system, name: allow-cost-monitor-to-opencost}
      - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-system, name: allow-manifest-processor-to-cost-monitor-egress}

  - gate: COST_MONITORING_ENABLED
    phase: post-helm
    prune:
      - {apiVersion: v1, kind: ConfigMap, namespace: monitoring, name: gco-dashboard-cost}
      - {apiVersion: v1, kind: Service, namespace: monitoring, name: opencost-tls}
      - {apiVersion: cert-manager.io/v1, kind: Certificate, namespace: monitoring, name: opencost-tls}
      - {apiVersion: v1, kind: Secret, namespace: monitoring, name: opencost-tls}
      - {apiVersion: cert-manager.io/v1, kind: Certificate, namespace: gco-system, name: cost-monitor-tls}
      - {apiVersion: v1, kind: Secret, namespace: gco-system, name: cost-monitor-tls}

  - gate: ARGOCD_ENABLED
    phase: post-helm
    prune:
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespace: gco-jobs, name: gco-argocd-deploy}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, namespace: gco-jobs, name: gco-argocd-deploy}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespace: gco-inference, name: gco-argocd-deploy}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, namespace: gco-inference, name: gco-argocd-deploy}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespace: gco-jobs, name: gco-argocd-read}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, namespace: gco-jobs, name: gco-argocd-read}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespace: gco-inference, name: gco-argocd-read}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, namespace: gco-inference, name: gco-argocd-read}
      - {apiVersion: argoproj.io/v1alpha1, kind: AppProject, namespace: argocd, name: gco-tenants}

  # The Application has no finalizer, so the workloads that it synced keep running.
  - gate: ARGOCD_GITOPS_REPO_URL
    phase: post-helm
    prune:
      - {apiVersion: argoproj.io/v1alpha1, kind: Application, namespace: argocd, name: gco-gitops-root}

  - gate: CROSSPLANE_ENABLED
    phase: post-helm
    prune:
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, name: gco-crossview-read}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: gco-crossview-read}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, name: gco-crossview-crossplane-view}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespace: gco-jobs, name: gco-crossplane-compose}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, namespace: gco-jobs, name: gco-crossplane-compose}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespace: gco-inference, name: gco-crossplane-compose}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, namespace: gco-inference, name: gco-crossplane-compose}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: gco-crossplane-read}
      - {apiVersion: pkg.crossplane.io/v1, kind: Function, name: crossplane-contrib-function-go-templating}

  - gate: KRO_CAPABILITY_USERNAME
    phase: base
    prune:
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, name: gco-kro-read}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: gco-kro-read}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespace: gco-jobs, name: gco-kro-compose}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, namespace: gco-jobs, name: gco-kro-compose}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespace: gco-inference, name: gco-kro-compose}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, namespace: gco-inference, name: gco-kro-compose}

# Shipped by earlier releases, and deleted by every base pass.
legacy:
  - {apiVersion: apps/v1, kind: DaemonSet, namespace: kube-system, name: nvidia-device-plugin-daemonset}
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-jobs, name: allow-vpc-endpoint-egress}
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespace: gco-jobs, name: allow-ray-cluster-internal}
  - {apiVersion: cert-manager.io/v1, kind: Issuer, namespace: gco-system, name: gco-api-selfsigned}

# EKS gives these add-ons their IAM role after their pods have started, and only new pods
# get its credentials.
restart:
  - {apiVersion: apps/v1, kind: Deployment, namespace: kube-system, name: efs-csi-controller}
  - {apiVersion: apps/v1, kind: Deployment, namespace: kube-system, name: fsx-csi-controller}
  - {apiVersion: apps/v1, kind: DaemonSet, namespace: kube-system, name: efs-csi-node}
  - {apiVersion: apps/v1, kind: DaemonSet, namespace: kube-system, name: fsx-csi-node}
  - {apiVersion: apps/v1, kind: DaemonSet, namespace: amazon-cloudwatch, name: cloudwatch-agent}

# Each object is gone before the next is deleted. The Gateway's finalizer removes the load
# balancer, so its configuration and its class must outlast it.
teardown:
  - {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, namespace: gco-system, name: gco-routes}
  - {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, namespace: gco-system, name: gco-gateway}
  - {apiVersion: gateway.k8s.aws/v1, kind: LoadBalancerConfiguration, namespace: gco-system, name: gco-gateway-load-balancer}
  - {apiVersion: gateway.k8s.aws/v1, kind: TargetGroupConfiguration, namespace: gco-system, name: gco-health-monitor-target-group}
  - {apiVersion: gateway.k8s.aws/v1, kind: TargetGroupConfiguration, namespace: gco-system, name: gco-manifest-processor-target-group}
  - {apiVersion: gateway.k8s.aws/v1, kind: TargetGroupConfiguration, namespace: gco-system, name: gco-inference-proxy-target-group}
  - {apiVersion: gateway.k8s.aws/v1, kind: TargetGroupConfiguration, namespace: gco-system, name: gco-default-target-group}
  - {apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, name: gco-aws-alb}

credentials:
  deployments:
    - {namespace: gco-system, name: health-monitor, serviceAccount: gco-health-monitor-sa}
    - {namespace: gco-system, name: manifest-processor, serviceAccount: gco-manifest-processor-sa}
    - {namespace: gco-system, name: inference-monitor, serviceAccount: gco-inference-monitor-sa}
    - {namespace: gco-system, name: inference-proxy, serviceAccount: gco-inference-proxy-sa}
    - {namespace: gco-system, name: cost-monitor, serviceAccount: gco-cost-monitor-sa}
  serviceAccounts:
    - {namespace: gco-jobs, name: gco-service-account}
    - {namespace: gco-inference, name: gco-service-account}

# A list replaces the default one. Keys that are left out keep their defaults.
policy:
  allowedNamespaces: [default, gco-jobs]
  trustedDockerHubOrgs: [nvidia, pytorch, rayproject, tensorflow, huggingface, amazon, bitnami, gco]
