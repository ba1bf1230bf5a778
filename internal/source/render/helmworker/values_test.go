package helmworker

import (
	"testing"

	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/testbed"
)

func TestAValueIsUnknownUnlessTheChartDefinesOrMentionsIt(t *testing.T) {
	const template, subchart = "templates/a.yaml", "apiVersion: v2\nversion: 1.0.0\nname: "
	for name, c := range map[string]struct {
		files   map[string]string
		isKnown bool
	}{
		"a default":          {map[string]string{"values.yaml": "replicas: null"}, true},
		"a comment":          {map[string]string{"values.yaml": "# replicas: 1"}, true},
		"the schema":         {map[string]string{"values.schema.json": `{"properties": {"replicas": {}}}`}, true},
		"a template":         {map[string]string{template: "{{ $.Values.replicas }}"}, true},
		"an index":           {map[string]string{template: `{{ index .Values "replicas" }}`}, true},
		"a dig":              {map[string]string{template: `{{ dig "replicas" 1 .Values }}`}, true},
		"all values":         {map[string]string{template: "{{ toYaml .Values | nindent 2 }}"}, true},
		"a subchart":         {map[string]string{"charts/replicas/Chart.yaml": subchart + "replicas"}, true},
		"a library":          {map[string]string{"charts/lib/Chart.yaml": subchart + "lib\ntype: library", "charts/lib/templates/_a.tpl": "{{ .Values.replicas }}"}, true},
		"a field's name":     {map[string]string{template: "replicas: {{ .Values.replicaCount }}"}, false},
		"a deeper value":     {map[string]string{template: "{{ .Values.web.replicas }}", "values.yaml": "web:\n  replicas: 1\n  # replicas: 2"}, false},
		"a changelog":        {map[string]string{"CHANGELOG.md": "dropped .Values.replicas"}, false},
		"a longer name":      {map[string]string{template: "{{ .Values.replicasMax }}"}, false},
		"some values, whole": {map[string]string{template: "{{ toYaml .Values.web }}"}, false},
		"a subchart's own":   {map[string]string{"charts/db/Chart.yaml": subchart + "db", "charts/db/templates/a.yaml": "{{ .Values.replicas }}"}, false},
	} {
		_, _, unknown, err := open(helm.Job{Chart: testbed.NewChart("web", "1.0.0", c.files).Tgz(), Values: []byte(`{"replicas": 2, "global": {}}`)})
		if err != nil || (len(unknown) == 0) != c.isKnown || len(unknown) > 1 {
			t.Errorf("%s: %q are unknown: %v", name, unknown, err)
		}
	}
}
