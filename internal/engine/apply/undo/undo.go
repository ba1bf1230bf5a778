// Package undo decides what a set must save before it writes to an object that
// it does not own, and which of those values come back. It uses no network.
package undo

import (
	"encoding/json"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

// The forms in which the record stores them.
type (
	Field = inventory.SavedField
	Value = inventory.SavedValue
	Path  = inventory.Path
)

func valueOf(held any, managers []fieldset.Manager) Value {
	if held == nil {
		return Value{}
	}
	encoded, _ := json.Marshal(held) // it came from JSON
	return Value{JSON: encoded, Managers: managers}
}

func decoded(v Value) (held any) {
	_ = utiljson.Unmarshal(v.JSON, &held) // nothing decodes to nil
	return held
}

func find(fields []Field, path fieldpath.Path) (Field, bool) {
	if i := slices.IndexFunc(fields, func(f Field) bool { return f.Path.Equals(path) }); i >= 0 {
		return fields[i], true
	}
	return Field{}, false
}
