package testbed

import (
	"path/filepath"
)

// BuildHelmWorker builds eksapply-helm into dir, where a function or tool in that folder finds it, and returns its path.
func BuildHelmWorker(dir string) (string, error) {
	return build(filepath.Join(dir, "eksapply-helm"), "github.com/eksapply/eksapply/cmd/eksapply-helm")
}

// HelmWorker returns the path of eksapply-helm, which it builds once for the cluster's life.
func (c *Cluster) HelmWorker(t T) string {
	t.Helper()
	c.buildWorker.Do(func() { c.worker, c.workerErr = BuildHelmWorker(c.dir) })
	check(t, c.workerErr, "building the Helm worker")
	return c.worker
}
