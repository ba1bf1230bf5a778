package bundle

import (
	"slices"
	"strconv"
	"strings"
)

// mappingAt returns the mapping at a path itself, not a copy, or nil.
func mappingAt(fields map[string]any, path ...string) map[string]any {
	for _, name := range path {
		fields, _ = fields[name].(map[string]any)
	}
	return fields
}

// eachMapping visits the mappings that a pattern such as "webhooks[].clientConfig."
// names. at is the path that leads to fields, and like a pattern ends in a dot.
func eachMapping(fields map[string]any, at, pattern string, visit func(fields map[string]any, at string)) {
	if fields == nil {
		return
	}
	if pattern == "" {
		visit(fields, at)
		return
	}
	step, rest, _ := strings.Cut(pattern, ".")
	name, isList := strings.CutSuffix(step, "[]")
	if !isList {
		if child := mappingAt(fields, name); child != nil {
			eachMapping(child, at+name+".", rest, visit)
		}
		return
	}
	items, _ := fields[name].([]any)
	for i, item := range items {
		child, _ := item.(map[string]any)
		eachMapping(child, itemPath(at+name, i)+".", rest, visit)
	}
}

func itemPath(list string, index int) string { return list + "[" + strconv.Itoa(index) + "]" }

func dropKeys(fields map[string]any, keys ...string) {
	for _, key := range keys {
		delete(fields, key)
	}
}

// dropItems removes items of a list, and the list too if they were all that it had.
func dropItems(fields map[string]any, list string, unwanted func(item any) bool) {
	items, _ := fields[list].([]any)
	switch kept := slices.DeleteFunc(items, unwanted); len(kept) {
	case len(items):
	case 0:
		delete(fields, list)
	default:
		fields[list] = kept
	}
}

// textOf returns a text field of a list's item, or "".
func textOf(item any, name string) string {
	fields, _ := item.(map[string]any)
	text, _ := fields[name].(string)
	return text
}
