package helm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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
	shareBytes = 128 << 20
	// leastBytes is enough for an ordinary chart. A process keeps idleBytes between its jobs.
	leastBytes, idleBytes = 64 << 20, 24 << 20
	// functionBytes is for the code of both programs, and for a function that holds next to nothing.
	functionBytes = 144 << 20
)

// Workers renders as many charts at once as the processors and the memory allow. A process goes on from one job to the next.
type Workers struct {
	client *kube.Client
	find   func() (string, error)
	time   time.Duration
	// A job gets a share of the bytes or, on its second try, all.
	share, bytes int64
	memory       *semaphore.Weighted

	mutex sync.Mutex // guards the rest
	holds int
	idle  []*process
}

// NewWorkers returns workers that reach the cluster through client, which may be nil. With no path, the program is looked for when it is needed.
func NewWorkers(client *kube.Client, path string) *Workers {
	bytes, count := int64(mostBytes), int64(runtime.GOMAXPROCS(0)+1) // one may be waiting for the cluster
	if size := int64(memory.Size()); size > 0 {
		bytes = max(leastBytes, min(size/2, size-functionBytes))
		count = min(count, size/4/shareBytes) // the function parses one chart while the next is rendered
	}
	count = max(1, min(count, bytes/shareBytes))
	return &Workers{
		client: client, time: renderTime, share: bytes / count, bytes: bytes, memory: semaphore.NewWeighted(bytes),
		find: sync.OnceValues(func() (string, error) { return find(path) }),
	}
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

// Hold keeps idle processes alive for the jobs that may follow. The last release ends them.
func (w *Workers) Hold() (release func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.holds++
	return func() {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		if w.holds--; w.holds == 0 {
			for _, p := range w.idle {
				p.stop()
			}
			w.idle = nil
		}
	}
}

// Render renders a chart, and writes nothing. One that outgrows its share of the memory gets all of it, and a second try.
func (w *Workers) Render(ctx context.Context, job Job) (Result, error) {
	defer w.Hold()()
	job.Offline = w.client == nil
	request := &Request{Job: job}
	result, err := w.renderWithin(ctx, request, w.share)
	if errors.Is(err, render.ErrOutOfMemory) && w.share < w.bytes {
		result, err = w.renderWithin(ctx, request, w.bytes)
	}
	switch {
	case errors.Is(err, render.ErrOutOfMemory):
		return result, object.InvalidInput.Errorf("the chart took more than %d MiB to render, and was stopped: "+
			"look for a template that grows without end; in a function, MemorySize raises the limit", request.MemoryLimit>>20)
	case errors.Is(err, render.ErrOutOfTime):
		return result, object.InvalidInput.Errorf("the chart took more than %s to render, and was stopped: look for a template that loops", w.time)
	default:
		return result, err
	}
}

// renderWithin returns the error of a worker that failed with its result.
func (w *Workers) renderWithin(ctx context.Context, request *Request, bytes int64) (Result, error) {
	asked := time.Now()
	path, err := w.find()
	if err != nil {
		return Result{}, err
	}
	if w.memory.Acquire(ctx, bytes) != nil {
		return Result{}, stopped(ctx)
	}
	defer w.memory.Release(bytes)
	p := w.take(path)
	lent, giveBack := memory.Lend(int(bytes)-idleBytes, leastBytes-idleBytes)
	defer giveBack()
	if request.MemoryLimit, request.Rediscover = int64(lent+idleBytes), p.discovered.Before(asked); request.Rediscover {
		p.discovered = time.Now()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, w.time, render.ErrOutOfTime)
	defer cancel()
	s := newSession(ctx, w.client)
	answer, err := p.do(s, *request)
	if err != nil {
		return Result{}, err
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.idle = append(w.idle, p)
	return answer.Result, s.failure(answer)
}

func (w *Workers) take(path string) (p *process) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if len(w.idle) == 0 {
		return start(path)
	}
	p, w.idle = w.idle[0], w.idle[1:]
	return p
}
