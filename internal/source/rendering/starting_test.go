package rendering

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
)

func TestWhichValuesOfAStoredRenderingOnlyStartAKey(t *testing.T) {
	for name, c := range map[string]struct {
		kind, value string
		starts      bool
	}{
		"a generated password":       {"Secret", "x7Kq", true},
		"a generated certificate":    {"Secret", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", true},
		"a generated part":           {"Secret", "postgres://admin:x7Kq@db", true},
		"random bytes":               {"Secret", "\x01\x02", true},
		"a number of the values":     {"Secret", "5432", false},
		"a text made of given words": {"Secret", "postgres://admin@db.shop:5432", false},
		"a key left empty":           {"Secret", "", false},
		"a password of the values":   {"Secret", "given", false},
		"the same with a line break": {"Secret", "given\n", false},
		"one that is given encoded":  {"Secret", "encoded", false},
		"a default of the chart":     {"Secret", "admin", false},
		"a templated file":           {"Secret", "port: 80\nhost: db\n", false},
		"any text of a ConfigMap":    {"ConfigMap", "x7Kq", false},
	} {
		field := map[string]string{"Secret": "stringData", "ConfigMap": "data"}[c.kind]
		r := &Rendering{Request: Request{Object: &bundle.Object{Ref: marks.ReleaseRef("shop", "db"), Release: &bundle.Release{}}}}
		err := r.readStored(&release.Record{
			Manifest: fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {name: db}, %s: {key: %q}}", c.kind, field, c.value),
			Config:   json.RawMessage(`{"auth": {"passwords": ["given", "ZW5jb2RlZA=="]}, "port": 5432}`),
			Chart:    json.RawMessage(`{"values": {"user": "admin"}, "templates": [{"data": "cG9zdGdyZXM6Ly8="}]}`),
		})
		if err != nil {
			t.Fatal(err)
		}
		if keys := r.Objects[0].StartingKeys; (len(keys) > 0) != c.starts {
			t.Errorf("%s: the starting keys are %q", name, keys)
		}
	}
}
