apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  namespace: shop
spec:
  schedule: "{{REPORT_SCHEDULE}}"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: report
              image: public.ecr.aws/docker/library/busybox:1.37
              command: [echo, the report would be made here]
