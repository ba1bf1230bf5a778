// Package fieldset reads and edits objects by the paths of server-side apply,
// and edits the managedFields that say who owns them. It uses no network.
package fieldset

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Path returns the path through these fields of mappings.
func Path(names ...string) fieldpath.Path {
	path := make(fieldpath.Path, len(names))
	for i, name := range names {
		path[i].FieldName = &name
	}
	return path
}

// Names returns a path without its list items.
func Names(path fieldpath.Path) (names []string) {
	for _, element := range path {
		if element.FieldName != nil {
			names = append(names, *element.FieldName)
		}
	}
	return names
}

// Under reports whether path is one of the others, or lies inside one.
func Under(path fieldpath.Path, others ...fieldpath.Path) bool {
	return slices.ContainsFunc(others, func(other fieldpath.Path) bool { return len(path) >= len(other) && path[:len(other)].Equals(other) })
}

// Get returns the value at path, or nil.
func Get(node any, path fieldpath.Path) any {
	for _, element := range path {
		fields, _ := node.(map[string]any)
		items, _ := node.([]any)
		if element.FieldName != nil {
			node = fields[*element.FieldName]
		} else if i := indexOf(items, element); i >= 0 {
			node = items[i]
		} else {
			return nil
		}
	}
	return node
}

// Has reports whether there is a value at path.
func Has(node any, path fieldpath.Path) bool { return Get(node, path) != nil }

// Put sets the value at path, and makes the mappings and list items above it.
// A new item takes the place that it has in live, since an apply reorders a list to match.
func Put(body map[string]any, path fieldpath.Path, leaf any, live map[string]any) {
	put(body, path, leaf, live)
}

func put(node any, path fieldpath.Path, leaf, live any) any {
	if len(path) == 0 {
		return leaf
	}
	element, liveChild := path[0], Get(live, path[:1])
	if element.FieldName != nil {
		fields, isMapping := node.(map[string]any)
		if !isMapping {
			fields = map[string]any{}
		}
		fields[*element.FieldName] = put(fields[*element.FieldName], path[1:], leaf, liveChild)
		return fields
	}
	items, _ := node.([]any)
	i := indexOf(items, element)
	if i < 0 {
		liveItems, _ := live.([]any)
		i = placeAmong(items, element, liveItems)
		items = slices.Insert(items, i, newItem(element))
	}
	items[i] = put(items[i], path[1:], leaf, liveChild)
	return items
}

// placeAmong returns the index of the first item that follows element in live.
func placeAmong(items []any, element fieldpath.PathElement, live []any) int {
	if at := indexOf(live, element); at >= 0 && element.Key != nil {
		for i, item := range items {
			if indexOf(live, Item(item, keyNames(element)...)) > at {
				return i
			}
		}
	}
	return len(items)
}

// Extract returns a manifest with just these fields of an object.
func Extract(live map[string]any, fields *fieldpath.Set) map[string]any {
	part := map[string]any{}
	identity := fieldpath.NewSet(Path("apiVersion"), Path("kind"), Path("metadata", "name"), Path("metadata", "namespace"))
	for path := range fields.Union(identity).Leaves().All() {
		if value := Get(live, path); value != nil {
			Put(part, path, value, live)
		}
	}
	return part
}

// Remove deletes the value at path, if there is one.
func Remove(body map[string]any, path fieldpath.Path) {
	parent, last := path[:len(path)-1], path[len(path)-1]
	switch node := Get(body, parent).(type) {
	case map[string]any:
		if last.FieldName != nil {
			delete(node, *last.FieldName)
		}
	case []any:
		if i := indexOf(node, last); i >= 0 {
			put(body, parent, slices.Delete(node, i, i+1), nil)
		}
	}
}

// keyDefaults are what the server fills in for a list's key that a manifest leaves out.
var keyDefaults = map[string]any{"protocol": "TCP"}

func keyOf(item any, name string) value.Value {
	fields, _ := item.(map[string]any)
	if fields[name] == nil {
		return value.NewValueInterface(keyDefaults[name])
	}
	return value.NewValueInterface(fields[name])
}

// Item returns the element that picks this item from a list with these keys.
func Item(item any, keys ...string) fieldpath.PathElement {
	var key value.FieldList
	for _, name := range keys {
		key = append(key, value.Field{Name: name, Value: keyOf(item, name)})
	}
	key.Sort()
	return fieldpath.PathElement{Key: &key}
}

func keyNames(element fieldpath.PathElement) (names []string) {
	for _, key := range *element.Key {
		names = append(names, key.Name)
	}
	return names
}

func indexOf(items []any, element fieldpath.PathElement) int {
	return slices.IndexFunc(items, func(item any) bool {
		if element.Value != nil {
			return value.Equals(value.NewValueInterface(item), *element.Value)
		}
		return element.Key != nil && !slices.ContainsFunc(*element.Key, func(key value.Field) bool { return !value.Equals(keyOf(item, key.Name), key.Value) })
	})
}

func newItem(element fieldpath.PathElement) any {
	if element.Key == nil {
		return nil
	}
	item := map[string]any{}
	for _, key := range *element.Key {
		item[key.Name] = key.Value.Unstructured()
		if key.Value.IsFloat() {
			item[key.Name] = int64(key.Value.AsFloat()) // a port, which the parser of paths reads as a float
		}
	}
	return item
}
