package testbed

import (
	"net/http"
	"sync/atomic"
)

// Kill runs work as if it died at its nth write, which meets the fault last. It reports whether the work came that far.
func (p *Proxy) Kill(n int, last Fault, work func()) bool {
	var writes atomic.Int64
	p.Intercept(func(r Request) Fault {
		switch {
		case writes.Load() >= int64(n):
			return Fail(http.StatusForbidden)
		case r.IsWrite() && !r.Query.Has("dryRun") && writes.Add(1) == int64(n):
			return last
		default:
			return Fault{}
		}
	})
	defer p.Intercept(nil)
	work()
	return writes.Load() >= int64(n)
}

// ExpireLock stands for the half minute after a run has died. The Secret is its set's record.
func (c *Cluster) ExpireLock(t T, namespace, secret string) {
	t.Helper()
	const until = "eksapply.io/locked-until"
	if record := c.Get(t, "v1", "Secret", namespace, secret); record != nil && record.GetAnnotations()[until] != "" {
		c.Patch(t, "clock", record, `{"metadata": {"annotations": {"`+until+`": "2001-01-01T00:00:00Z"}}}`)
	}
}
