size: 1Gi
storageClass: gp2
