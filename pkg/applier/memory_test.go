package applier_test

import (
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// With one MiB, nearly every object is read packed and written alone.
func TestARunThatIsShortOfMemoryDoesTheSame(t *testing.T) {
	t.Setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1")
	s := newLoneScene(t)
	bundle := apps(6, "pause:1")
	want := func(report *object.Report, outcome object.Outcome, count int) {
		t.Helper()
		if got := len(object.Having(append(report.Objects, report.Removals...), outcome)); got != count {
			t.Errorf("%d objects are %s, want %d", got, outcome, count)
		}
	}
	want(s.waiting(s.limit/2).apply(bundle...), object.Created, len(bundle))
	s.proxy.Reset()
	want(s.apply(bundle...), object.Unchanged, len(bundle))
	if writes := s.count(writesTo("deployments")); writes > 0 {
		t.Errorf("%d writes to Deployments, whose seals should hold", writes)
	}

	s.patch("someone", "Deployment/app5", `{"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "pause:3"}]}}}}`)
	want(s.dry().apply(bundle...), object.Updated, 1)
	want(s.apply(bundle...), object.Updated, 1)
	pruned := s.apply(limitedTo(30, bundle[:7:7]...)...)
	want(pruned, object.Deleted, 5*6)
	want(pruned, object.Kept, 5) // the Secrets with generated keys

	_, err := s.try(configMap("long", "a: "+strings.Repeat("x", 100_000)), manifest("Service/bad", "spec: {ports: [{port: 0}]}"))
	s.wantError(err, object.InvalidInput, "spec.ports[0].port", "main.yaml:6")
	want(s.must(s.delete(applier.DeleteOptions{})), object.Deleted, 6)
}
