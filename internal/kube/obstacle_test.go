package kube

import "testing"

func TestObstacles(t *testing.T) {
	for _, c := range []struct {
		code    int32
		message string
		want    Obstacle
	}{
		{400, `admission webhook "w" denied the request: no`, ByWebhook},
		{500, `failed calling webhook "w": no endpoints`, ByWebhook},
		{422, `ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no`, ByPolicy},
		{403, `services "s" is forbidden: exceeded quota: q`, ByQuota},
		{403, `services "s" is forbidden: User "u" cannot patch resource "services" in API group ""`, ByRights},
		{403, `roles "r" is forbidden: user "u" is attempting to grant RBAC permissions not currently held`, ByRights},
		{403, `pods "p" is forbidden: violates PodSecurity "restricted:latest"`, ByAdmission},
		{404, `namespaces "n" not found`, ByAbsence},
		{422, `spec.replicas: Invalid value: -1`, ""},
		{500, schemaRefusal + ".spec.x: field not declared in schema", ""},
		{503, "etcd is down", ""},
	} {
		if got := describe(call{}, refusal(c.code, c.message), func(string) string { return "***" }).Obstacle; got != c.want {
			t.Errorf("%s: got %q, want %q", c.message, got, c.want)
		}
	}
}
