package applier_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func causesOf(report *object.Report) map[string]string {
	causes := map[string]string{}
	for _, removal := range report.Removals {
		causes[removal.Name] = removal.Cause
	}
	return causes
}

func TestAnUninstallNamesWhatItLeaves(t *testing.T) {
	t.Parallel()
	database := workload("StatefulSet/database", claimTemplate, "", "")
	for name, test := range map[string]struct {
		remove   func(scene) *object.Report
		upgraded bool
		cause    string
	}{
		"pruned":  {remove: func(s scene) *object.Report { return s.apply(configMap("other", "")) }, cause: "it has left the set"},
		"deleted": {remove: func(s scene) *object.Report { return s.must(s.delete(applier.DeleteOptions{DeleteData: true})) }, cause: "its set is deleted"},
		"tried after an upgrade": {
			remove: func(s scene) *object.Report { return s.must(s.delete(applier.DeleteOptions{DryRun: true})) }, upgraded: true, cause: "its set is deleted",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			bundle := func(spec string) []string {
				return with(released("web, namespace: NS-own", "createNamespace: true,"+spec, database, file("crds/a.yaml", s.widgetCRD())), released("plain", "", greeting)...)
			}
			if s.apply(bundle("")...); test.upgraded {
				s.wantOutcomes(s.apply(bundle("values: {text: new},")...), "updated HelmRelease/web", "unchanged HelmRelease/plain")
			}
			causes := causesOf(test.remove(s))
			s.wantText(causes["web"], "an uninstall leaves Namespace NS-own, 1 CRD of its crds/, the claims of StatefulSet NS-own/database")
			if causes["plain"] != test.cause {
				t.Errorf("a release that leaves nothing says: %s", causes["plain"])
			}
		})
	}
}

func TestADeletionSaysWhatBecomesOfAStatefulSetsClaims(t *testing.T) {
	t.Parallel()
	database := workload("StatefulSet/database, namespace: NS-own", claimTemplate, "", "")
	for source, test := range map[string]struct {
		bundle     []string
		stay, gone string
	}{
		"manifest": {[]string{database}, "the claims that it made stay", "the claims that it made go with Namespace NS-own"},
		"chart": {
			released("database, namespace: NS-own", "", database),
			"an uninstall leaves the claims of StatefulSet NS-own/database", "the claims of StatefulSet NS-own/database go with Namespace NS-own",
		},
	} {
		for _, deleteData := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, DeleteData %t", source, deleteData), func(t *testing.T) {
				s := newHelmScene(t)
				s.apply(with(test.bundle, manifest("Namespace/NS-own", ""))...)
				want := map[bool]string{false: test.stay, true: test.gone}[deleteData]
				for _, dryRun := range []bool{true, false} {
					cause := causesOf(s.must(s.delete(applier.DeleteOptions{DeleteData: deleteData, DryRun: dryRun})))["database"]
					if _, note, _ := strings.Cut(cause, "; "); note != s.here(want) {
						t.Errorf("with DryRun %t it says %q, want %q", dryRun, cause, s.here(want))
					}
				}
				if stays := s.find("Namespace/NS-own") != nil; stays == deleteData {
					t.Errorf("the namespace stays: %t", stays)
				}
			})
		}
	}
}
