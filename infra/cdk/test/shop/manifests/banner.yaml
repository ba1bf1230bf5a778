apiVersion: eksapply.io/v1
kind: HelmRelease
metadata: {name: banner}
spec:
  chart: ./greeter
  values: {text: "{{IMAGE}}"}
