package bundle

// mappingAt returns the mapping at a path itself, not a copy, or nil.
func mappingAt(fields map[string]any, path ...string) map[string]any {
	for _, name := range path {
		fields, _ = fields[name].(map[string]any)
	}
	return fields
}
