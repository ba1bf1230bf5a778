# Every source that takes a right in AWS.
apiVersion: v1
kind: Secret
metadata: {name: passwords}
stringData: {database: "{{DATABASE}}", key: "{{KEY}}", token: "{{TOKEN}}"}
---
apiVersion: eksapply.io/v1
kind: HelmRelease
metadata: {name: private}
spec: {chart: "oci://111122223333.dkr.ecr.us-east-1.amazonaws.com/team/web", version: ^1}
---
apiVersion: eksapply.io/v1
kind: HelmRelease
metadata: {name: cached}
spec: {chart: "oci://111122223333.dkr.ecr.us-east-1.amazonaws.com/cache/web", version: 1.0.0}
---
apiVersion: eksapply.io/v1
kind: HelmRelease
metadata: {name: public}
spec: {chart: "oci://public.ecr.aws/team/web", version: 1.0.0}
---
apiVersion: eksapply.io/v1
kind: HelmRelease
metadata: {name: stored}
spec: {chart: "s3://shop/charts/web.tgz"}
