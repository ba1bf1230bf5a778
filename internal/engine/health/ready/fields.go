package ready

// fields reads a part of a live object without copying it. Whatever is missing or has another
// type reads as zero, which is also how the API server writes a counter that is zero.
type fields map[string]any

func (f fields) at(path ...string) fields {
	for _, key := range path {
		f, _ = f[key].(map[string]any)
	}
	return f
}

func (f fields) text(key string) string {
	text, _ := f[key].(string)
	return text
}

func (f fields) number(key string) int64 { return f.numberOr(key, 0) }

func (f fields) numberOr(key string, fallback int64) int64 {
	switch number := f[key].(type) {
	case int64:
		return number
	case float64:
		return int64(number)
	}
	return fallback
}

func (f fields) list(key string) []fields {
	items, _ := f[key].([]any)
	list := make([]fields, 0, len(items))
	for _, item := range items {
		if item, ok := item.(map[string]any); ok {
			list = append(list, item)
		}
	}
	return list
}

// find returns the first item of a list whose field has the value, or nil.
func (f fields) find(list, field, value string) fields {
	for _, item := range f.list(list) {
		if item.text(field) == value {
			return item
		}
	}
	return nil
}

func (f fields) name() string      { return f.at("metadata").text("name") }
func (f fields) generation() int64 { return f.at("metadata").number("generation") }
func (f fields) terminating() bool { return f.at("metadata").text("deletionTimestamp") != "" }
