package run

import (
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/bundle"
)

// This file shows the values of a release that change, and no password among them, however it was given.

// changedValues returns the values that differ, by their whole paths: a diff's few lines of context would not say where they are.
func changedValues(old, next map[string]any) (before, after map[string]any) {
	before, after = map[string]any{}, map[string]any{}
	flatten("values", old, before)
	flatten("values", next, after)
	for path, value := range before {
		if other, stays := after[path]; stays && reflect.DeepEqual(value, other) {
			delete(before, path)
			delete(after, path)
		}
	}
	return before, after
}

func flatten(path string, values, into map[string]any) {
	for key, value := range values {
		at := path + "." + strings.ReplaceAll(key, ".", `\.`) // as for helm's --set
		if below, _ := value.(map[string]any); len(below) > 0 {
			flatten(at, below, into)
		} else {
			into[at] = value
		}
	}
}

// maskValues also hides a plain value that may end up in a Secret, as that Secret's own diff does.
func (m masking) maskValues(before, after, planned map[string]any, was, next chartTexts) {
	rules, credentials := m.sideOf(planned, false), map[any]bool{}
	for _, values := range []map[string]any{before, after} {
		findCredentials(values, false, credentials)
	}
	hidesKnown, secretsChange := rules.Hides, !was.inSecrets.Equal(next.inSecrets)
	rules.Hides = func(scalar any) bool {
		text := textOf(scalar)
		if _, isSwitch := scalar.(bool); isSwitch || text == "" {
			return hidesKnown(scalar)
		}
		_, isText := scalar.(string)
		mayBeAPassword := isText || len(text) >= mask.Shortest
		// A chart can do anything to a value on its way into a Secret. One that another object shows as it is has nothing left to hide.
		mayBeDisguised := mayBeAPassword && (secretsChange || !isText && m.old.IsEverything()) && !was.show(text) && !next.show(text)
		return hidesKnown(scalar) || credentials[scalar] || mayBeDisguised || was.hide(text) || next.hide(text)
	}
	for _, path := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
		maskField(rules, fieldset.Path(path), before, after)
		for _, values := range []map[string]any{before, after} {
			if _, has := values[path]; has && rules.HidesKey(path) {
				delete(values, path)
				values["values.***"] = "***"
			}
		}
	}
}

func textOf(scalar any) string {
	if number, isFloat := scalar.(float64); isFloat {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(scalar)
}

// A chart may hash a password, and keep the hash outside its Secrets.
var namesACredential = regexp.MustCompile(`(?i)(passwords?|passwd|passphrase|tokens?|(secret|api|access|private)_?key)$`)

func findCredentials(node any, isNamed bool, found map[any]bool) {
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			findCredentials(value, namesACredential.MatchString(key), found)
		}
	case []any:
		for _, item := range node {
			findCredentials(item, isNamed, found)
		}
	default:
		found[node] = found[node] || isNamed
	}
}

// chartTexts are what one rendering has in its Secrets, encoded and plain, and in its other objects.
type chartTexts struct{ inSecrets, elsewhere sets.Set[string] }

func textsOf(objects []*bundle.Object) chartTexts {
	texts := chartTexts{sets.New[string](), sets.New[string]()}
	for _, o := range objects {
		switch o.GroupKind() {
		case kinds.CRD:
		case kinds.Secret:
			data, _ := o.Body().Object["data"].(map[string]any)
			for _, encoded := range data {
				plain, _ := base64.StdEncoding.DecodeString(textOf(encoded)) // planning has checked it
				texts.inSecrets.Insert(textOf(encoded), string(plain))
			}
		default:
			mask.EachScalar(o.Body().Object, func(scalar any) { texts.elsewhere.Insert(textOf(scalar)) })
		}
	}
	return texts
}

func (t chartTexts) show(text string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(t.elsewhere)), func(other string) bool { return strings.Contains(other, strings.TrimSpace(text)) })
}

func (t chartTexts) hide(text string) bool {
	const shortestPassword = 8 // a user's name may be part of many a value
	return t.inSecrets.Has(text) || slices.ContainsFunc(slices.Collect(maps.Keys(t.inSecrets)), func(data string) bool {
		return len(text) >= mask.Shortest && strings.Contains(data, text) || len(data) >= shortestPassword && strings.Contains(text, data)
	})
}
