package bundle

import (
	"runtime"
	"strings"
	"testing"
	"weak"
)

func TestAMaskerOutlivesItsPlansObjects(t *testing.T) {
	const password = "correct-horse-battery-staple"
	plan := mustLoad(t, oneFile(manifest("v1", "Secret", "name: a", "stringData: {password: "+password+"}")))
	masker, secret := plan.Masker(), weak.Make(plan.Objects[0])
	runtime.GC()
	if secret.Value() != nil {
		t.Error("the masker keeps the objects")
	}
	if masked := masker("it is " + password); strings.Contains(masked, password) {
		t.Error(masked)
	}
}
