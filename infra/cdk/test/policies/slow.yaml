# It never gets ready in a cluster without nodes.
apiVersion: batch/v1
kind: Job
metadata: {name: slow}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}
