package handler_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

// chartScenarios run a second time, with their manifests wrapped in a chart, and must come to the same end. Left out are those
// that read a result's counts, lists or Uid, which have one entry for a release, and those about patches, tokens and gates.
var chartScenarios = []func(*testing.T){
	TestLifeOfAResource, TestUpdateKeepsAnEarlierFunctionsID, TestMovesDeleteNothingLive,
	TestDeleteAfterAFailedCreate, TestDeleteThatCannotFinish, TestAStacksRollbackIsToldByItsProperties,
	TestMaxPruneOfAnEventOverridesTheBundles, TestRollbackTakesNoGuess, TestARenamedResourceKeepsItsObjects, TestAnApplyOrAMendEndsDrift,
}

func TestInAChart(t *testing.T) {
	t.Parallel()
	for _, scenario := range chartScenarios {
		t.Run(strings.TrimPrefix(path.Ext(runtime.FuncForPC(reflect.ValueOf(scenario).Pointer()).Name()), "."), scenario)
	}
}

var workerOnPath sync.Once

func (r *rig) needsWorker() {
	workerOnPath.Do(func() { os.Setenv("PATH", filepath.Dir(cluster.HelmWorker(r))+":"+os.Getenv("PATH")) })
}

// wrap publishes manifests as a chart, and returns its release. The same manifests give the same release, as a stack's rollback needs.
func (r *rig) wrap(release, manifests string) string {
	version := fmt.Sprintf("1.0.0-h%.8x", sha256.Sum256([]byte(manifests)))
	r.wrapped.Add(testbed.NewChart("wrapped", version, map[string]string{"templates/all.yaml": r.expand(manifests)}))
	return manifest("eksapply.io/v1", "HelmRelease", release, fmt.Sprintf("spec: {chart: wrapped, version: %s, repository: '%s'}", version, r.wrapped.URL))
}

// wrapIn wraps the Manifest of a task, or those of a request's properties.
func (r *rig) wrapIn(e event) event {
	e = merged(e)
	for key, value := range e {
		switch value := value.(type) {
		case event:
			e[key] = r.wrapIn(value)
		case string:
			if key == "Manifest" {
				e[key] = r.wrap("wrapped", value)
			}
		}
	}
	return e
}
