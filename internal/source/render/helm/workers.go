package helm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/source/render"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	program = "eksapply-helm"

	renderTime = time.Minute
	// mostBytes is what all workers together may take, unless the function is smaller.
	mostBytes = 1280 << 20
	// shareBytes is enough for all but the largest charts.
	shareBytes = 160 << 20
)

// Workers starts a process for each job, as many at once as the memory allows.
type Workers struct {
	client *kube.Client
	find   func() (string, error)
	time   time.Duration
	bytes  int64
	memory *semaphore.Weighted
}

// NewWorkers returns workers that reach the cluster through client, which may be nil. With no path, the program is looked for when it is needed.
func NewWorkers(client *kube.Client, path string) *Workers {
	bytes := int64(mostBytes)
	if size := memory.Size(); size > 0 {
		bytes = int64(size) / 2 // the rest is for the function, and for the programs' code
	}
	return &Workers{client: client, time: renderTime, bytes: bytes, memory: semaphore.NewWeighted(bytes), find: sync.OnceValues(func() (string, error) { return find(path) })}
}

func find(path string) (string, error) {
	candidates := []string{path}
	if path == "" {
		self, _ := os.Executable() // PATH is still tried
		candidates = placesNear(self)
	}
	// On Windows, LookPath adds .exe.
	for _, candidate := range candidates {
		if found, err := exec.LookPath(candidate); err == nil {
			return found, nil
		}
	}
	return "", object.InvalidInput.Errorf("a HelmRelease needs the program %[1]s, which is neither beside this one nor on PATH: "+
		"take both from one archive of a release or from `go install ./cmd/...`; "+
		"for the function, deploy the whole zip of a release, of `make package` or of `sam build`", program)
}

// placesNear lists where a program's worker may be. On macOS, self may be a link, as from a folder on PATH.
func placesNear(self string) []string {
	target, _ := filepath.EvalSymlinks(self)
	return []string{filepath.Join(filepath.Dir(cmp.Or(target, self)), program), filepath.Join(filepath.Dir(self), program), program}
}

// Check says what to install if there is no worker.
func (w *Workers) Check() error {
	_, err := w.find()
	return err
}

// Render renders a chart, and writes nothing. One that outgrows its share of the memory gets all of it, and a second try.
func (w *Workers) Render(ctx context.Context, job Job) (Result, error) {
	limit := min(shareBytes, w.bytes)
	result, err := w.renderWithin(ctx, job, limit)
	if errors.Is(err, render.ErrOutOfMemory) && limit < w.bytes {
		limit = w.bytes
		result, err = w.renderWithin(ctx, job, limit)
	}
	switch {
	case errors.Is(err, render.ErrOutOfMemory):
		return result, object.InvalidInput.Errorf("the chart took more than %d MiB to render, and was stopped: "+
			"look for a template that grows without end; in a function, MemorySize raises the limit", limit>>20)
	case errors.Is(err, render.ErrOutOfTime):
		return result, object.InvalidInput.Errorf("the chart took more than %s to render, and was stopped: look for a template that loops", w.time)
	default:
		return result, err
	}
}

func (w *Workers) renderWithin(ctx context.Context, job Job, bytes int64) (Result, error) {
	path, err := w.find()
	if err != nil {
		return Result{}, err
	}
	if w.memory.Acquire(ctx, bytes) != nil {
		return Result{}, stopped(ctx)
	}
	defer w.memory.Release(bytes)
	job.Offline = w.client == nil
	s := &session{client: w.client, request: Request{Protocol: Protocol, Job: job, MemoryLimit: bytes}}
	return s.run(ctx, render.Child{Path: path, Time: w.time})
}
