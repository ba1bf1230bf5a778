# A record of format 1 that uses every field. Every release must open it as it is.
apiVersion: v1
kind: Secret
type: eksapply.io/record
metadata:
  namespace: kube-system
  name: eksapply.web.0f3d002c995462e7
  labels: {eksapply.io/record: "true"}
data:
  version: MQ==
  record: H4sIAAAAAAACA32STU/DMAyG7/yMnFeqdkhIvYIQFyaB0CpAO7ipt0ZLk5CPFTTtv+O0Gx1MWw6t/daxH7/qljn0rGBgVQGdK7jUoV5q24IXWhUYkg6dT7Iio5PTmdIpnAe+Tl2jTZqlJVZswnSn0FKjdaiQe5kMqsXPQPcdKz4OcZKNepKzxYSh8lZgrNkyMGKO1tFs6rWJpWuhaopn0KIzwJEkRTFJcT5lpgEX0yq+JiyIWE7PfpC2YiViL6i18ViTJFSDVsS48DYg1ahXK0AO6W7yDwKMcekxyT0aqb9bot6jDFi/PHu6rjfgLFx+DMctwgDXghJLciZeKR8ClO+ST5+b3jKng+U4kt3cZhHLYWRnPJ831eNMvpVd06vU1J/Z6XidO62WYvUE5uI2EmEj1Op0I4v0yY1mjhtO2clc/ILWSLzmuv1j6YsOHi/OF8qjqnuLDgBG0w/UoGzZbrG7+gHdJ1tryQIAAA==
