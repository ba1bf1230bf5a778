package applier_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

const mountsData = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],"

func serviceFor(labels string) string {
	return manifest("Service/front", "spec: {clusterIP: None, selector: {"+labels+"}}")
}

func classThatBinds(mode string) string {
	return manifest("StorageClass/NS", "provisioner: example.com/disk", "volumeBindingMode: "+mode)
}

// jobSpec takes fields to add, each ending in a comma. Its pods have the label app: d.
func jobSpec(spec, pod string) string {
	return fmt.Sprintf("{%s template: {metadata: {labels: {app: d}}, spec: {%s restartPolicy: Never, containers: [{name: app, image: 'pause:1'}]}}}", spec, pod)
}

func cronJobWith(pod string) string {
	return "apiVersion: batch/v1\nkind: CronJob\nmetadata: {name: d}\nspec: {schedule: '0 0 29 2 *', jobTemplate: {spec: " + jobSpec("", pod) + "}}"
}

func (s scene) setStatus(name, status string) {
	s.Helper()
	s.patch("controller", name, `{"status": `+status+`}`, "status")
}

func TestWhatIsStoppedOnPurposeIsReady(t *testing.T) {
	t.Parallel()
	var (
		none, service = workload("Deployment/d", "replicas: 0,", mountsData, ""), serviceFor("app: d")
		late, data    = classThatBinds("WaitForFirstConsumer"), claim("data")
		suspended     = manifest("Job/d", "spec: "+jobSpec("suspend: true,", mountsData))
		templated     = workload("StatefulSet/d", "replicas: 0, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],", "", "")
	)
	for name, c := range map[string]struct{ others, bundle []string }{
		"a Service of no replicas":          {nil, []string{none, service}},
		"a Service of another's workload":   {[]string{none}, []string{service}},
		"a Service of one numbered pod":     {nil, []string{templated, serviceFor("statefulset.kubernetes.io/pod-name: d-0")}},
		"a Service of a finished Job":       {nil, []string{job("d", "", "x"), serviceFor("job-name: d")}},
		"a Service of a Job that is gone":   {nil, []string{manifest("Job/d", "spec: "+jobSpec("ttlSecondsAfterFinished: 0,", "")), service}},
		"a budget":                          {nil, []string{none, manifest("PodDisruptionBudget/b", "spec: {minAvailable: 1, selector: {matchLabels: {app: d}}}")}},
		"an autoscaler":                     {nil, []string{none, manifest("HorizontalPodAutoscaler/h", "spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}")}},
		"a suspended Job":                   {nil, []string{suspended}},
		"a claim of a CronJob":              {nil, []string{late, data, cronJobWith(mountsData)}},
		"a claim of another's CronJob":      {[]string{cronJobWith(mountsData)}, []string{late, data}},
		"a claim of a suspended Job":        {nil, []string{late, data, suspended}},
		"a claim of no replicas":            {nil, []string{late, data, none}},
		"a claim of a StatefulSet's number": {nil, []string{late, claim("data-d-0"), templated}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.given("helm", c.others...)
			s.waiting(patientWait).apply(c.bundle...)
			s.must(s.validate(c.bundle...))
		})
	}
}

// patientWait outlasts the controllers of a busy machine.
const patientWait = 90 * time.Second

func TestWhatOnlyLooksStoppedIsNotReady(t *testing.T) {
	t.Parallel()
	var (
		none       = workload("Deployment/d", "replicas: 0,", mountsData, "")
		unplaced   = strings.Replace(workload("StatefulSet/d", "", mountsData+"nodeSelector: {pool: none},", ""), "{name: d}", "{name: e}", 1)
		late, data = classThatBinds("WaitForFirstConsumer"), claim("data")
	)
	for name, c := range map[string]struct {
		bundle  []string
		unready string
	}{
		"a Service that selects something else":  {[]string{none, serviceFor("app: e")}, "[Service NS/front"},
		"a Service with a second workload":       {[]string{none, unplaced, serviceFor("app: d")}, "[Service NS/front"},
		"a claim with a second workload":         {[]string{late, data, none, unplaced}, "[PersistentVolumeClaim NS/data"},
		"a claim that nothing uses":              {[]string{late, data, cronJobWith("")}, "[PersistentVolumeClaim NS/data"},
		"a claim that should bind without a pod": {[]string{classThatBinds("Immediate"), data, none}, "[PersistentVolumeClaim NS/data"},
		"a claim whose class is missing":         {[]string{data, none}, "[PersistentVolumeClaim NS/data"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(c.bundle...)
			_, err := s.validate(c.bundle...)
			s.wantError(err, object.NotReady, c.unready)
		})
	}
}

func TestAServiceIsReadyOnceItsWorkloadIsScaledToZero(t *testing.T) {
	s := newScene(t)
	bundle := []string{workload("Deployment/d"+annotated("eksapply.io/wait: 'false'"), "replicas: 1,", "nodeSelector: {pool: none},", ""), serviceFor("app: d")}
	s.must(s.waiting(patientWait).meanwhile("Service", trying(bundle...), func() {
		s.patch("keda", "Deployment/d", `{"spec": {"replicas": 0}}`, "scale")
	}))
}

func TestThePrintedRightsShowWhatIsStopped(t *testing.T) {
	s := newScene(t)
	s.given("helm", classThatBinds("WaitForFirstConsumer"), workload("Deployment/d", "replicas: 0,", mountsData, ""))
	bundle := []string{serviceFor("app: d"), claim("data")}
	s.apply(bundle...)
	rights, _, _ := s.plan(bundle...).RBAC(t.Context(), s.ns, applier.RenderOptions{})
	cluster.Apply(s, "kubectl", string(rights))
	s.config = s.proxy.As("validator", s.ns)
	testbed.Eventually(s, "a validation that passes", func() bool {
		_, err := s.validate(bundle...)
		return err == nil
	})
}

func TestAnObjectThatIsNotWaitedForNeedOnlyExist(t *testing.T) {
	s := newScene(t)
	unwaited := annotated("eksapply.io/wait: 'false'")
	bundle := []string{
		job("j"+unwaited, "testbed/job: fail", "x"), claim("data" + unwaited),
		manifest("Service/s"+unwaited, "spec: {clusterIP: None, selector: {app: none}}"),
	}
	_, err := s.validate(bundle...)
	s.wantError(err, object.NotReady, "it does not exist", "[Job NS/j", "[Service NS/s")
	s.apply(bundle...)
	s.must(s.validate(bundle...))
}

func TestAReadyConditionOfAnEarlierGenerationIsWaitedOut(t *testing.T) {
	s := newScene(t)
	const readyAt = `{"conditions": [{"type": "Ready", "status": "True", "observedGeneration": %d}]}`
	s.apply(s.widgetCRD(), manifest("Widget/w", "spec: {size: 1}"))
	s.setStatus("Widget/w", fmt.Sprintf(readyAt, 1))
	s.must(s.waiting(patientWait).meanwhile("Widget", trying(s.widgetCRD(), manifest("Widget/w", "spec: {size: 2}")), func() {
		s.setStatus("Widget/w", fmt.Sprintf(readyAt, 2))
	}))
}

func TestANewCustomResourceWaitsForItsControllerToSpeak(t *testing.T) {
	s := newScene(t).waiting(patientWait)
	_, err := s.meanwhile("/w to be ready", trying(s.widgetCRD(), manifest("Widget/w")), func() {
		s.setStatus("Widget/w", `{"conditions": [{"type": "Stalled", "status": "True", "message": "no such size"}]}`)
	})
	s.wantError(err, object.NotReady, "no such size")
}

func TestACustomResourceThatNeverGetsAStatusPasses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		wait              time.Duration
		hasStatus, waited bool
	}{
		"after a short time":         {time.Hour, true, true},
		"at the end of a short wait": {3 * time.Second, true, true},
		"at a single look":           {0, true, false},
		"at once if it can get none": {time.Hour, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			bundle := []string{s.widgetCRD(), manifest("Widget/w")}
			if !c.hasStatus {
				bundle[0] = strings.Replace(bundle[0], "{status: {}}", "{}", 1)
			}
			s.apply(bundle...)
			s.connect.OnWait = func(what string) {
				if !c.waited {
					t.Errorf("waited for %s", what)
				}
			}
			s.must(s.waiting(c.wait).validate(bundle...))
		})
	}
}

func TestAnOldRolloutTimeoutEndsAWaitOnlyIfNothingChanged(t *testing.T) {
	t.Parallel()
	rollout := func(deadline int) string {
		return workload("Deployment/d", fmt.Sprintf("progressDeadlineSeconds: %d,", deadline), "", "")
	}
	timedOut := func(t *testing.T) scene {
		s := newScene(t)
		s.forbidPods()
		_, err := s.waiting(time.Hour).try(rollout(1))
		s.wantError(err, object.NotReady, "progress deadline exceeded")
		return s.waiting(time.Hour)
	}
	t.Run("unchanged", func(t *testing.T) {
		s := timedOut(t)
		s.connect.OnWait = func(what string) { t.Errorf("waited for %s", what) }
		_, err := s.validate(rollout(1))
		s.wantError(err, object.NotReady, "progress deadline exceeded")
	})
	t.Run("changed in vain", func(t *testing.T) {
		s := timedOut(t)
		_, err := s.try(rollout(2), configMap("missing", ""))
		s.wantError(err, object.NotReady, "progress deadline exceeded")
	})
	t.Run("mended", func(t *testing.T) {
		s := timedOut(t)
		mended := []string{rollout(600), configMap("missing", "")}
		s.waiting(0).apply(mended...)
		s.awaitField("Deployment/d", ".status.observedGeneration", "2")
		s.must(s.meanwhile("Deployment", validating(mended...), func() { cluster.Delete(s, s.get("ResourceQuota/q")) }))
	})
}

func TestAPausedRolloutSaysSoAtOnce(t *testing.T) {
	s := newScene(t).waiting(patientWait)
	paused := workload("Deployment/d", "paused: true,", "", "")
	_, err := s.try(paused)
	s.wantError(err, object.NotReady, "paused")
	s.apply(workload("Deployment/d", "paused: false,", "", ""))
	s.apply(workload("Deployment/d", "paused: true, replicas: 2,", "", ""))
	_, err = s.waiting(time.Hour).try(strings.Replace(paused, "pause:1", "pause:2", 1))
	s.wantError(err, object.NotReady, "paused")
	if strings.Contains(err.Error(), "time ran out") {
		t.Errorf("waited to the end: %v", err)
	}
}

func TestAllAreReadyAtTheEndOfAWait(t *testing.T) {
	s := newScene(t)
	bundle := []string{s.widgetCRD(), manifest("Widget/early"), manifest("Widget/late")}
	const saying = `{"conditions": [{"type": %q, "status": "True", "message": "broke"}]}`
	s.apply(bundle...)
	s.setStatus("Widget/early", fmt.Sprintf(saying, "Ready"))
	s.setStatus("Widget/late", fmt.Sprintf(saying, "Reconciling"))
	_, err := s.meanwhile("late to be ready", validating(bundle...), func() {
		s.setStatus("Widget/early", fmt.Sprintf(saying, "Stalled"))
		s.setStatus("Widget/late", fmt.Sprintf(saying, "Ready"))
	})
	s.wantError(err, object.NotReady, "broke", "[Widget NS/early")
}

func TestAJobThatWasSeenToCompleteMayGoWithoutAWarning(t *testing.T) {
	s := newScene(t)
	brief := manifest("Job/d", "spec: "+jobSpec("ttlSecondsAfterFinished: 3600,", ""))
	s.waiting(patientWait).apply(brief)
	report := s.must(s.meanwhile("late to be ready", validating(brief, configMap("late", "")), func() {
		cluster.Delete(s, s.get("Job/d"))
		s.given("someone", configMap("late", ""))
	}))
	if len(report.Warnings) > 0 {
		t.Errorf("warned: %v", report.Warnings)
	}
}
