package bundle

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// releaseSpec is a HelmRelease's spec as it was written.
type releaseSpec struct {
	Release
	values      map[string]any
	valuesFiles []string
}

// A fieldReader stores one field's value, which is not null.
type fieldReader func(value any, at string) error

func readSpec(body map[string]any) (*releaseSpec, error) {
	var s releaseSpec
	read := readMapping(map[string]fieldReader{
		"chart":           readWord(&s.Chart),
		"repository":      readWord(&s.Repository),
		"version":         readWord(&s.Version),
		"values":          readAs(&s.values, "a mapping of keys to values"),
		"valuesFiles":     readPaths(&s.valuesFiles),
		"patches":         readPatches(&s.Patches),
		"credentials":     readMapping(map[string]fieldReader{"username": readAs(&s.Username, "text"), "password": readAs(&s.Password, "text")}),
		"createNamespace": readSwitch(&s.CreateNamespace),
		"wait":            readSwitch(&s.Wait),
		"atomic":          readSwitch(&s.Atomic),
		"skipCrds":        readSwitch(&s.SkipCRDs),
		"timeout":         readDuration(&s.Timeout),
	})
	if body["spec"] == nil {
		return nil, badField("spec", "is missing")
	}
	return &s, read(body["spec"], "spec")
}

func readMapping(readers map[string]fieldReader) fieldReader {
	return func(value any, at string) error {
		var fields map[string]any
		names := slices.Sorted(maps.Keys(readers))
		err := readAs(&fields, "a mapping of keys to values")(value, at)
		err = cmp.Or(err, refuseUnknown(fields, at+".", names...))
		for _, name := range names {
			if err == nil && fields[name] != nil {
				err = readers[name](fields[name], at+"."+name)
			}
		}
		return err
	}
}

func readAs[T any](into *T, wanted string) fieldReader {
	return func(value any, at string) error {
		var fits bool
		if *into, fits = value.(T); !fits {
			return badField(at, "must be %s", wanted)
		}
		return nil
	}
}

func readWord(into *string) fieldReader {
	return func(value any, at string) error {
		err := readAs(into, "text")(value, at)
		*into = strings.TrimSpace(*into)
		return err
	}
}

func readPaths(into *[]string) fieldReader {
	return func(value any, at string) error {
		var items []any
		err := readAs(&items, "a list of paths, such as [./values/web.yaml]")(value, at)
		*into = make([]string, len(items))
		for i, item := range items {
			err = cmp.Or(err, readWord(&(*into)[i])(item, itemPath(at, i)))
		}
		return err
	}
}

// readSwitch takes text too: CloudFormation makes text of every value, and a token needs quotes.
func readSwitch(into *bool) fieldReader {
	return func(value any, at string) error {
		*into = value == true || value == "true"
		if !*into && value != false && value != "false" {
			return badField(at, "must be true or false")
		}
		return nil
	}
}

func readDuration(into *time.Duration) fieldReader {
	return func(value any, at string) (err error) {
		text, _ := value.(string)
		if *into, err = time.ParseDuration(text); err != nil || *into <= 0 {
			return badField(at, "must be a time with its unit, such as 90s or 10m")
		}
		return nil
	}
}
