package helm

import (
	"bytes"
	"os/exec"
	"regexp"
	"testing"
)

func TestOnlyTheWorkerLinksHelm(t *testing.T) {
	heavy := regexp.MustCompile(`(?m)^(helm\.sh/helm/v4/(internal|pkg/(action|engine|kube|release|chart/v2))|k8s\.io/client-go/(kubernetes|discovery)$|sigs\.k8s\.io/controller-runtime).*`)
	for program, isWorker := range map[string]bool{"lambda/bootstrap": false, "cmd/eksapply": false, "cmd/eksapply-helm": true} {
		packages, err := exec.Command("go", "list", "-deps", "github.com/eksapply/eksapply/"+program).Output()
		if found := heavy.Find(packages); err != nil || (found != nil) != isWorker {
			t.Errorf("%s links %q: %v", program, found, err)
		}
		// It brings 480 packages that no rendering needs, and doubles the time that a worker takes to start.
		if bytes.Contains(packages, []byte("helm.sh/helm/v4/pkg/action\n")) {
			t.Errorf("%s links Helm's actions", program)
		}
	}
}
