# What kwok does in the kubelet's place.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: join}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: ".status.conditions.[].type", operator: NotIn, values: [Ready]}
  next:
    statusTemplate: |
      conditions: [{type: Ready, status: "True", lastTransitionTime: {{ Now | Quote }}}]
---
# The labels testbed/stuck and testbed/job choose a pod's fate.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: start}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.startTime, operator: DoesNotExist}
  next:
    statusTemplate: |
      {{ $stuck := "" }}
      {{ with .metadata.labels }}{{ $stuck = or (index . "testbed/stuck") "" }}{{ end }}
      phase: {{ if eq $stuck "image-pull" }}Pending{{ else }}Running{{ end }}
      startTime: {{ Now | Quote }}
      {{ range PodIPsWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace }}
      podIP: {{ . | Quote }}
      podIPs: [{ip: {{ . | Quote }}}]
      {{ end }}
      conditions:
      {{ range list "ContainersReady" "Ready" }}
      - type: {{ . }}
        lastTransitionTime: {{ Now | Quote }}
        {{ if $stuck }}
        status: "False"
        reason: ContainersNotReady
        {{ else }}
        status: "True"
        {{ end }}
      {{ end }}
      containerStatuses:
      {{ range .spec.containers }}
      - name: {{ .name | Quote }}
        image: {{ .image | Quote }}
        ready: {{ not $stuck }}
        {{ if eq $stuck "image-pull" }}
        state: {waiting: {reason: ImagePullBackOff, message: {{ printf "Back-off pulling image %q" .image | Quote }}}}
        {{ else if eq $stuck "crash-loop" }}
        restartCount: 3
        state: {waiting: {reason: CrashLoopBackOff, message: {{ printf "back-off 40s restarting failed container=%s" .name | Quote }}}}
        lastState: {terminated: {reason: Error, exitCode: 1}}
        {{ else }}
        state: {running: {startedAt: {{ Now | Quote }}}}
        {{ end }}
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: finish}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Running]}
      - {key: ".metadata.ownerReferences.[].kind", operator: In, values: [Job]}
      - {key: '.metadata.labels["testbed/stuck"]', operator: DoesNotExist}
      - {key: '.metadata.labels["testbed/job"]', operator: NotIn, values: [run]}
  next:
    statusTemplate: |
      {{ $fail := eq (or (index .metadata.labels "testbed/job") "") "fail" }}
      phase: {{ if $fail }}Failed{{ else }}Succeeded{{ end }}
      conditions:
      - {type: ContainersReady, status: "False"}
      - {type: Ready, status: "False"}
      containerStatuses:
      {{ range .spec.containers }}
      - name: {{ .name | Quote }}
        image: {{ .image | Quote }}
        ready: false
        state:
          terminated:
            finishedAt: {{ Now | Quote }}
            reason: {{ if $fail }}Error{{ else }}Completed{{ end }}
            exitCode: {{ if $fail }}1{{ else }}0{{ end }}
      {{ end }}
---
# A pod with finalizers stays until they are removed, as it does under a kubelet.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: delete}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
  next:
    delete: true
