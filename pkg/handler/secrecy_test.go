package handler_test

import (
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestASecretInAConditionReachesNoErrorLogOrStatus(t *testing.T) {
	t.Parallel()
	for name, secret := range map[string]string{"with a line end": "hunter2\nhunter3", "of 600 characters": strings.Repeat("hunter", 100)} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			group := r.name + ".example.com"
			r.file("main.yaml", testbed.CRD(group, "Widget", true), manifest(group+"/v1", "Widget", "w", ""),
				manifest("v1", "Secret", "s", "stringData: {key: "+asJSON(secret)+"}"))
			r.task("apply_manifests")
			cluster.Patch(r, "controller", cluster.Get(r, group+"/v1", "Widget", r.name, "w"),
				`{"status": {"conditions": [{"type": "Ready", "status": "False", "message": `+asJSON("cannot use "+secret)+`}]}}`, "status")

			message := r.fails(event{"Action": "validate_manifests"}, object.NotReady)
			for _, output := range []string{message, r.log.String(), r.aws.Parameter("/" + r.name + "/manifest-validation")} {
				r.mentions(output, "cannot use ***")
				if strings.Contains(output, "hunter") {
					t.Errorf("the secret is in: %s", output)
				}
			}
		})
	}
}
