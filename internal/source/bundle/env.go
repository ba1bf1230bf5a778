package bundle

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

// envReference matches $(NAME), and $$, which escapes it.
var envReference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// repairEnv leaves each variable the value that the kubelet would give it. The
// last entry of a name wins, but a $(NAME) above that reads the entry before
// it, as in PATH=$(PATH):/opt. An entry that is read so stays, under another name.
func (m *repairs) repairEnv(l list) error {
	repeats := false
	l.eachRepeat([]string{"name"}, func(int, int) { repeats = true })
	if !repeats {
		return nil
	}
	overridden, err := m.findOverridden(l)
	if err != nil {
		return err
	}
	names := map[string]bool{}
	for _, item := range l.items {
		names[textOf(item, "name")] = true
	}
	inForce, renamed := map[string]int{}, map[int]string{}
	for i, item := range l.items {
		if value := textOf(item, "value"); value != "" {
			item.(map[string]any)["value"] = envReference.ReplaceAllStringFunc(value, func(reference string) string {
				name := strings.TrimSuffix(strings.TrimPrefix(reference, "$("), ")")
				source, defined := inForce[name]
				if _, isOverridden := overridden[source]; reference == "$$" || !defined || !isOverridden {
					return reference
				}
				for n := source; renamed[source] == ""; n += len(l.items) {
					if spare := fmt.Sprintf("EKSAPPLY_%d_%s", n, name); !names[spare] {
						renamed[source] = spare
					}
				}
				return "$(" + renamed[source] + ")"
			})
		}
		if name := textOf(item, "name"); name != "" {
			inForce[name] = i
		}
	}
	for i, item := range l.items {
		by, isOverridden := overridden[i]
		switch name := textOf(item, "name"); {
		case !isOverridden:
		case renamed[i] == "", isOptional(item) && m.lenient:
			l.items[i] = nil
			m.warn(itemPath(l.path, by), "repeats %s: the later value is applied", name)
		case isOptional(item):
			return optionalRepeat(l, by)
		default:
			item.(map[string]any)["name"] = renamed[i]
			m.warn(itemPath(l.path, by), "repeats %s: the later value is applied, and the earlier one, which $(%[1]s) reads, as %s", name, renamed[i])
		}
	}
	return nil
}

// findOverridden maps each entry to the next one of its name. It drops those that only say the same again.
func (m *repairs) findOverridden(l list) (map[int]int, error) {
	overridden, inForce := map[int]int{}, map[string]int{}
	for i, item := range l.items {
		name := textOf(item, "name")
		earlier, repeats := inForce[name]
		switch {
		case name == "":
		case !repeats:
			inForce[name] = i
		case reflect.DeepEqual(item, l.items[earlier]) && !strings.Contains(textOf(item, "value"), "$("):
			l.items[i] = nil
			m.warn(itemPath(l.path, i), "repeats %s: it is applied once", name)
		case isOptional(item) && !m.lenient:
			return nil, optionalRepeat(l, i)
		default:
			overridden[earlier], inForce[name] = i, i
		}
	}
	return overridden, nil
}

// isOptional reports an entry that the kubelet passes over if its source is missing.
func isOptional(item any) bool {
	fields, _ := item.(map[string]any)
	sources := mappingAt(fields, "valueFrom")
	for name := range sources {
		if mappingAt(sources, name)["optional"] == true {
			return true
		}
	}
	return false
}

func optionalRepeat(l list, index int) error {
	return badField(itemPath(l.path, index),
		"repeats %s, and which entry counts depends on an optional source: keep one, and give its default through envFrom", textOf(l.items[index], "name"))
}
