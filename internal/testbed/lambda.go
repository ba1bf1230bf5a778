package testbed

import "net/http"

// Invocations returns the events that have been queued for any function since the last call. Nothing delivers them.
func (a *AWS) Invocations() (events [][]byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	events, a.invocations = a.invocations, nil
	return events
}

func (a *AWS) invoke(c call) ([]byte, error) {
	switch c.Header.Get("X-Amz-Invocation-Type") {
	case "Event":
		a.invocations = append(a.invocations, c.body)
	case "DryRun":
	default:
		return nil, refusal{http.StatusBadRequest, "InvalidParameterValueException", "there is no stand-in for an invocation that waits"}
	}
	return nil, nil
}
