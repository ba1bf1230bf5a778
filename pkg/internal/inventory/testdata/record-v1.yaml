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
  record: H4sIAAAAAAAEA3WSy07DMBBF93yG1wlRUiQkb0GIDZVg0QhQFxNn2lh1bONHA6r674z7ovThRTIeX8+ZucmKeQyMM3Caw+C5UCa2M+N6CNJojjEf0Ie85CWtitaIFvcBxKLwnbFFWdTYsIyZQaOjQovYoAgq32YdfkW67xn/ZLs4L0m9jys2zRjq4CQmzYqBlRN0nthUa5mkC6lbisfQo7cgkFKaYkolPu1sBz5tm/TKWJRJTs8NyDg5l6kWtMYGbNk6O4GAtb44Jj2iVeanp652qC32wNvRh83YV+EVXT7AhUNI8Iz1oOWMHEn91k8R6g8lRq8dnTj0JjqBf+Pf3ZfJAI+gSC6qSdc8j9V7PXTnUxwP8GD0TM5fIJmTmr3cv0JYSj0nzckMDunIU7c8uIjHho7OufgNvVV4K0z/z8Q3E8P+U13mSx1QtxtT9g1YQ79ah6pn6+n65hcsfluOmwIAAA==
