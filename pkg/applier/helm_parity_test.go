//go:build helmcommand

package applier_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
)

// richChart has what public charts have. Its hooks come in an order that neither their names nor their files give.
func richChart(version, crd string) testbed.Chart {
	hook := func(events, weight, policy string) string {
		annotations := "helm.sh/hook: '" + events + "', helm.sh/hook-weight: '" + weight + "'"
		if policy != "" {
			annotations += ", helm.sh/hook-delete-policy: '" + policy + "'"
		}
		return annotated(annotations)
	}
	const pre, post = "pre-install,pre-upgrade,pre-rollback,pre-delete", "post-install,post-upgrade,post-rollback,post-delete"
	return testbed.NewChart("web", version, map[string]string{
		"values.yaml":            "{text: hello, extra: true, sub: {text: parent}}",
		"values.schema.json":     `{"properties": {"text": {"type": "string"}}}`,
		"README.md":              "A shop.",
		"crds/widgets.yaml":      crd,
		"templates/_helpers.tpl": `{{ define "labels" }}{chart: "{{ .Chart.Name }}-{{ .Chart.Version }}", by: {{ .Release.Service }}}{{ end }}`,
		"templates/NOTES.txt":    "Revision {{ .Release.Revision }} says {{ .Values.text }}.",
		"templates/server.yaml": workload(`Deployment/server, labels: {{ include "labels" . }}`+annotated("team: shop"), "replicas: 0,", "", "args: ['{{ .Values.text }}'],") +
			"\n---\n" + manifest("Service/server", "spec: {clusterIP: None, selector: {app: server}}"),
		"templates/settings.yaml": configMap("settings", `text: '{{ .Values.text }}', upgrade: '{{ .Release.IsUpgrade }}', readme: '{{ .Files.Get "README.md" }}'`),
		"templates/login.yaml":    manifest("Secret/login", "stringData: {password: '{{ .Values.text }}'}"),
		"templates/extra.yaml":    "{{ if .Values.extra }}\n" + configMap("extra", "") + "\n{{ end }}",
		"templates/hooks.yaml": strings.Join([]string{
			job("hook-a"+hook(pre, "5", "before-hook-creation,hook-succeeded"), "", "migrate"),
			configMap("hook-c"+hook(pre, "-1", ""), "text: '{{ .Values.text }}'"),
			manifest("ServiceAccount/hook-b" + hook(pre, "-1", "hook-succeeded")),
			manifest("Secret/hook-d" + hook(post, "10", "before-hook-creation")),
			job("hook-e"+hook(post, "9", "hook-succeeded,hook-failed"), "", "announce"),
			configMap("hook-test"+hook("test", "0", ""), ""),
		}, "\n---\n"),
		"charts/sub/Chart.yaml":          "{apiVersion: v2, name: sub, version: 0.1.0}",
		"charts/sub/values.yaml":         "text: own",
		"charts/sub/templates/NOTES.txt": "Nobody reads these.",
		"charts/sub/templates/all.yaml":  greeting + "\n---\n" + configMap("hook-sub"+hook(pre, "0", ""), ""),
	})
}

// without removes keys at any depth.
func without(value any, isUnwanted func(key string) bool) any {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(key string, inner any) bool { return isUnwanted(key) || inner == nil })
		for _, inner := range value {
			without(inner, isUnwanted)
		}
	case []any:
		for _, item := range value {
			without(item, isUnwanted)
		}
	}
	return value
}

func among(keys ...string) func(string) bool {
	return func(key string) bool { return slices.Contains(keys, key) }
}

// hookOrder lists the creations and deletions of hooks since the last reset, and where among them the chart's own objects were written.
func (s commandScene) hookOrder() (order []string) {
	for _, r := range slices.DeleteFunc(s.writes(), isDryRun) {
		name := path.Base(r.Path)
		if r.Method == http.MethodPost && strings.Contains(r.Header.Get("Content-Type"), "json") {
			name = testbed.Parse(s, string(r.Body))[0].GetName()
		}
		switch isHook := strings.HasPrefix(name, "hook-"); {
		case name == "settings":
			order = append(order, "the objects")
		case isHook && r.Status == http.StatusCreated:
			order = append(order, "create "+name)
		case isHook && r.Method == http.MethodDelete && r.Status < 300:
			order = append(order, "delete "+name)
		}
	}
	// Helm 3 deletes the hooks that succeeded first to last, and Helm 4 last to first. We follow Helm 4.
	for start, i := 0, 0; i <= len(order) && s.program == "helm3"; i++ {
		if i == len(order) || !strings.HasPrefix(order[i], "delete ") {
			slices.Sort(order[start:i])
			start = i + 1
		}
	}
	return slices.Compact(order)
}

// lineEnds are, in JSON, the blank lines and the last line's end, in which Helm's own versions differ.
var lineEnds = regexp.MustCompile(`(?:\\n)+(")|(\\n)+`)

// footprint is all that a step has left in the namespace, and how it ran the hooks, with NS for the namespace.
func (s commandScene) footprint(crd string) (footprint map[string]any) {
	all := map[string]any{"hooks": s.hookOrder()}
	isOurs := func(key string) bool { return strings.Contains(key, "eksapply.io/") }
	isTheServers := among("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "status", "deployment.kubernetes.io/revision")
	for _, kind := range []string{"ConfigMap", "Secret", "ServiceAccount", "Service", "Deployment", "Job"} {
		apiVersion := map[bool]string{true: "v1", false: apiVersions[kind]}[apiVersions[kind] == ""]
		for _, live := range cluster.List(s, apiVersion, kind, s.ns) {
			name, labels := live.GetName(), live.GetLabels()
			switch {
			case labels["owner"] == "helm":
				var number int
				_, err := fmt.Sscan(labels["version"], &number)
				s.must(nil, err)
				// Helm 4 alone stores how it applied, what it went back to, and its files' times.
				release := without(s.stored("web", number), among("first_deployed", "last_deployed", "deleted", "last_run", "modtime", "schemamodtime", "apply_method", "rollback_revision"))
				maps.DeleteFunc(labels, func(key, _ string) bool { return isOurs(key) || key == "createdAt" || key == "modifiedAt" })
				all[name] = map[string]any{"type": live.Object["type"], "labels": labels, "release": release}
			case !strings.HasPrefix(name, "eksapply.") && !slices.Contains([]string{"stays", "default", "kube-root-ca.crt"}, name) && live.GetDeletionTimestamp() == nil:
				all[kind+"/"+name] = without(live.Object, isTheServers)
			}
		}
	}
	// Unlike Helm, eksapply upgrades crds/, and marks them to know its own.
	all["crds"] = without(s.get(crd).Object, func(key string) bool { return isOurs(key) || isTheServers(key) })

	text, err := json.Marshal(all)
	s.must(nil, err)
	s.must(nil, json.Unmarshal([]byte(lineEnds.ReplaceAllString(strings.ReplaceAll(string(text), s.ns, "NS"), "$1$2")), &footprint))
	s.proxy.Reset()
	return footprint
}

func TestHelmCommandLeavesWhatWeLeave(t *testing.T) {
	withEachHelm(t, func(theirs commandScene) {
		ours, group := theirs, theirs.program+".example.com"
		crd, definition := "CustomResourceDefinition/widgets."+group, testbed.CRD(group, "Widget", true)
		ours.scene = newLoneScene(theirs.T)
		ours.connect = theirs.connect
		first, second := theirs.pack(richChart("1.0.0", definition)), theirs.pack(richChart("2.0.0", definition))
		deploy := func(spec string) func() {
			return func() { ours.apply(with(fromRepository(ours.charts, spec), stays)...) }
		}
		steps := []struct {
			command []string
			ours    func()
		}{
			{[]string{"install", "web", first, "--set", "text=one"}, deploy("version: 1.0.0, values: {text: one},")},
			{[]string{"upgrade", "web", second, "--set", "text=two,extra=false,sub.text=set"}, deploy("version: 2.0.0, values: {text: two, extra: false, sub: {text: set}},")},
			{[]string{"rollback", "web", "1"}, func() { ours.must(ours.rollBack(1)) }},
			{[]string{"uninstall", "web", "--keep-history"}, func() { ours.apply(stays) }},
			{[]string{"uninstall", "web"}, func() { ours.must(ours.delete(applier.DeleteOptions{})) }},
		}
		// One after the other, since the two share the CRD.
		var want []map[string]any
		for _, step := range steps {
			theirs.helm(step.command...)
			want = append(want, theirs.footprint(crd))
		}
		if hooks := want[0]["hooks"].([]any); len(hooks) < 10 {
			theirs.Fatalf("helm was seen to do only %q", hooks)
		}
		theirs.deleteAndAwait(crd)
		for i, step := range steps {
			step.ours()
			if diff := cmp.Diff(want[i], ours.footprint(crd)); diff != "" {
				ours.Errorf("%s (-helm +ours):\n%s", step.command, diff)
			}
		}
	})
}

func TestHelmCommandReadsAndChangesOurRichRelease(t *testing.T) {
	withEachHelm(t, func(s commandScene) {
		archive := s.pack(richChart("1.0.0", s.widgetCRD()))
		s.apply(s.web("text: one"))
		s.apply(s.web("text: two, extra: false"))
		for command, phrases := range map[string][]string{
			"list":             {"web-1.0.0", "deployed"},
			"status web":       {"STATUS: deployed", "REVISION: 2", "Revision 2 says two."},
			"history web":      {"superseded", "Install complete", "Upgrade complete"},
			"get manifest web": {"# Source: web/charts/sub/templates/all.yaml", "text: 'two'"},
			"get values web":   {"text: two", "extra: false"},
			"get hooks web":    {"# Source: web/templates/hooks.yaml", "hook-test", "hook-sub"},
			"get notes web":    {"Revision 2 says two."},
		} {
			s.wantText(s.helm(strings.Fields(command)...), phrases...)
		}
		s.helm("rollback", "web", "1")
		s.wantField("Deployment/server", containerOf+".args[0]", "one")
		s.get("ConfigMap/extra")
		s.helm("upgrade", "web", archive, "--set", "text=three,extra=false")
		s.wantField("Deployment/server", containerOf+".args[0]", "three")
		s.wantField("Secret/login", ".data.password", "dGhyZWU=")
		s.wantGone("ConfigMap/extra")
		s.helm("uninstall", "web")
		s.wantGone("Deployment/server", "Service/server", "Secret/login", "ConfigMap/settings", "ConfigMap/greeting")
		s.wantHistory("web")
	})
}

// Helm 3 writes with client-side patches, so a field that a chart drops has to be taken over before it can go.
func TestHelmCommandsClientSideReleaseGoesOnAndLosesWhatItsChartDrops(t *testing.T) {
	s := newCommandScene(t, "helm3")
	chartWith := func(version, label, spec, variable, key string) testbed.Chart {
		return testbed.NewChart("web", version, map[string]string{"templates/all.yaml": strings.Join([]string{
			workload("Deployment/server, labels: {"+label+"}", "replicas: 1,"+spec, "",
				"resources: {requests: {cpu: 0.5}}, env: [{name: TWICE, value: first}, "+variable+" {name: TWICE, value: last}],"),
			manifest("HorizontalPodAutoscaler/server", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: server}, maxReplicas: 9}"),
			configMap("settings", key+" kept: v"), manifest("Secret/login", "stringData: {"+key+" kept: v}"),
		}, "\n---\n")})
	}
	s.helm("install", "web", s.pack(chartWith("1.0.0", "dropped: v", "minReadySeconds: 1,", "{name: DROPPED, value: v},", "dropped: v,")))
	s.patch("kube-controller-manager", "Deployment/server", `{"spec": {"replicas": 3}}`, "scale")
	s.patch("operator", "ConfigMap/settings", `{"data": {"theirs": "v"}}`)
	defer s.keepsUID("Deployment/server", "ConfigMap/settings")()
	const pods = ".metadata.generation} {.spec"
	before := s.field("Deployment/server", pods)

	for range 2 {
		s.adopting().apply(fromRepository(s.charts, "version: 1.0.0,")...)
		s.wantField("Deployment/server", pods, before)
		s.wantHistory("web", "deployed")
		s.wantDrift()
	}

	s.charts.Add(chartWith("2.0.0", "", "", "", ""))
	s.apply(fromRepository(s.charts, "version: 2.0.0,")...)
	s.wantField("Deployment/server", ".spec.replicas} {.metadata.labels.dropped}{.spec.minReadySeconds}{"+containerOf+".env", `3 [{"name":"TWICE","value":"last"}]`)
	s.wantField("ConfigMap/settings", ".data", `{"kept":"v","theirs":"v"}`)
	s.wantField("Secret/login", ".data", `{"kept":"dg=="}`)
	s.wantDrift()
}
