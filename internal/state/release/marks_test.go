package release

import (
	"maps"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eksapply/eksapply/internal/state/inventory"
)

func stamped(status string, metadata Metadata, age time.Duration, more map[string]string) Revision {
	labels := (&State{}).Labels(metadata)
	labels[revisionLabel] = "2"
	maps.Copy(labels, more)
	return Revision{2, status, metav1.ObjectMeta{Labels: labels, CreationTimestamp: metav1.NewTime(time.Now().Add(-age))}}
}

func TestMarksOfTheLongestKeysAreLabelsAndComeBack(t *testing.T) {
	longest := inventory.Set{Name: "a-name-that-is-longer-than-any-hint", Namespace: "n23456789012345678901234567890123456789012345678901234567890123"}.Key()
	for _, want := range []Marks{{Origin: "created"}, {Origin: "adopted", Holder: longest, Guests: []string{"a/eksapply.b.1", "b/eksapply.b.1"}, Prune: "false"}} {
		revision := stamped(Deployed, Metadata{Marks: want, Writer: longest, Until: time.Now()}, 0, nil)
		for key, value := range revision.secret.Labels {
			if faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(faults) > 0 {
				t.Errorf("%s=%s: %s", key, value, faults)
			}
		}
		if got := (&State{Revisions: []Revision{revision}}).Marks(); !got.Equal(want) || got.Holder != want.Holder || len(got.Guests) != len(want.Guests) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestWhoMayStillBeAtWork(t *testing.T) {
	const own, other, pending, old = "a/own", "a/other", "pending-upgrade", 25 * time.Hour
	past, future := time.Now().Add(-time.Minute), time.Now().Add(time.Minute)
	copied := map[string]string{revisionLabel: "1"}
	for name, c := range map[string]struct {
		revision Revision
		want     bool
	}{
		"nobody":                          {stamped(Failed, Metadata{}, 0, copied), false},
		"the set's own dead run":          {stamped(pending, Metadata{Writer: own, Until: future}, 0, nil), false},
		"another set's run":               {stamped(pending, Metadata{Writer: other, Until: future}, 0, nil), true},
		"that run after its deadline":     {stamped(pending, Metadata{Writer: other, Until: past}, 0, nil), false},
		"a run with no set or deadline":   {stamped(pending, Metadata{}, 0, nil), true},
		"helm, with our labels copied":    {stamped(pending, Metadata{Writer: own, Until: past}, time.Hour, copied), true},
		"helm a day ago":                  {stamped(pending, Metadata{}, old, copied), false},
		"helm, uninstalling our revision": {stamped(uninstalling, Metadata{Writer: own}, old, map[string]string{"modifiedAt": strconv.FormatInt(past.Unix(), 10)}), true},
	} {
		if got := c.revision.IsAtWork([]string{own, ""}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
