apiVersion: apps/v1
kind: Deployment
metadata:
  name: coredns
  namespace: kube-system
  annotations:
    eksapply.io/must-exist: "true" # never create it
    eksapply.io/restore: "true" # undo this when the file goes
spec:
  minReadySeconds: 5
