apiVersion: sample.eksapply.io/v1
kind: Entrance
metadata:
  name: public
  namespace: shop
spec:
  service: web
  host: shop.example.com
