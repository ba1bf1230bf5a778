package chart

import "sync"

// A memo does the work for each key once. Those who ask meanwhile wait for it.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	results map[K]func() (V, error)
}

func (m *memo[K, V]) get(key K, work func() (V, error)) (V, error) {
	m.mu.Lock()
	if m.results == nil {
		m.results = map[K]func() (V, error){}
	}
	result, begun := m.results[key]
	if !begun {
		result = sync.OnceValues(work)
		m.results[key] = result
	}
	m.mu.Unlock()
	return result()
}

// each visits the results of the work that succeeded.
func (m *memo[K, V]) each(visit func(V)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, result := range m.results {
		if value, err := result(); err == nil {
			visit(value)
		}
	}
}
