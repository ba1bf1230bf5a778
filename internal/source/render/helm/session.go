package helm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/pkg/object"
)

// Host does for a worker what eksapply's own rules decide. An error fails the revision.
type Host struct {
	// Sensitive keeps the server's words out of every refusal.
	Sensitive bool
	// Applied, AwaitHook and AwaitGone answer the paths of those names.
	Applied, AwaitHook, AwaitGone func(context.Context, []Object) error
}

// ErrNoAnswer has a worker killed where it stands, with its revision pending.
var ErrNoAnswer = errors.New("the worker gets no answer")

// session is the life of one worker.
type session struct {
	client *kube.Client
	job    Job
	host   Host
	// serving is held for reading by each request, and for writing once the worker has ended.
	serving sync.RWMutex
	kill    func()
	// dead is closed once the process has ended.
	dead chan struct{}

	mutex  sync.Mutex // guards the rest
	result *Result
	// refusals are the failures that the worker was told of. It hands back only their words.
	refusals []error
}

func (s *session) run(ctx context.Context, path string) (Result, error) {
	working, stop := context.WithCancel(ctx)
	defer stop()
	var complaint firstBytes
	living, kill := context.WithCancel(working)
	defer kill()
	s.kill, s.dead = kill, make(chan struct{})
	process := exec.CommandContext(living, path)
	process.Env, process.Stderr = []string{}, &complaint
	input, inputErr := process.StdinPipe()
	output, outputErr := process.StdoutPipe()
	if err := cmp.Or(inputErr, outputErr, process.Start()); err != nil {
		if ctx.Err() != nil {
			return Result{}, stopped(ctx, s.job)
		}
		return Result{}, object.InvalidInput.Errorf("%s cannot be started (%v): install the one of this build", program, err)
	}
	server := &http.Server{
		Handler: s.handler(), Protocols: &http.Protocols{}, ErrorLog: log.New(io.Discard, "", 0),
		BaseContext: func(net.Listener) context.Context { return working },
	}
	server.Protocols.SetUnencryptedHTTP2(true)
	_ = server.Serve(&oneConn{Conn(output, input, func() {})}) // returns at once, and leaves the connection served
	ending := process.Wait()
	close(s.dead)
	stop()
	_ = server.Close()
	s.serving.Lock()

	for fault, code := range ExitCodes {
		if process.ProcessState.ExitCode() == code {
			return Result{Fault: fault}, nil
		}
	}
	switch {
	case s.result != nil:
		return *s.result, s.refusalBehind(*s.result)
	case ctx.Err() != nil:
		return Result{}, stopped(ctx, s.job)
	default:
		firstLine, _, _ := strings.Cut(s.client.Mask(complaint.String()), "\n")
		return Result{}, object.ApplyFailed.Errorf("%s ended without an answer (%v): if it was killed, it lacked memory. %s", program, ending, firstLine)
	}
}

// refusalBehind gives a failure the class of what caused it.
func (s *session) refusalBehind(result Result) error {
	for _, refusal := range s.refusals {
		if strings.Contains(result.Cause, refusal.Error()) {
			return object.ClassOf(refusal).Errorf("%s", oneLine(s.client.Mask(result.Cause)))
		}
	}
	return nil
}

func stopped(ctx context.Context, job Job) error {
	why := context.Cause(ctx).Error()
	if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		why = "time ran out"
	}
	if job.Action == Render {
		return object.Unavailable.Errorf("the chart was not rendered, since %s: look for a template that loops, or allow more time", why)
	}
	return object.Unavailable.Errorf("Helm's %s was stopped, since %s: run again to go on", job.Action, why)
}

func (s *session) handler() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc(JobPath, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(s.job) })
	routes.HandleFunc(ResultPath, s.takeResult)
	routes.Handle(AppliedPath, s.answer(s.host.Applied))
	routes.Handle(HookPath, s.answer(s.host.AwaitHook))
	routes.Handle(GonePath, s.answer(s.host.AwaitGone))
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { s.note(s.client.Relay(w, r, s.host.Sensitive)) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.serving.TryRLock() {
			defer s.serving.RUnlock()
			routes.ServeHTTP(w, r)
		}
	})
}

func (s *session) takeResult(w http.ResponseWriter, r *http.Request) {
	var result Result
	if json.NewDecoder(r.Body).Decode(&result) == nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.result = cmp.Or(s.result, &result)
	}
	_ = json.NewEncoder(w).Encode("")
}

func (s *session) answer(decide func(context.Context, []Object) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var objects []Object
		err := json.NewDecoder(r.Body).Decode(&objects)
		if err == nil {
			err = decide(r.Context(), objects)
		}
		if errors.Is(err, ErrNoAnswer) {
			s.kill()
		}
		if errors.Is(err, ErrNoAnswer) || r.Context().Err() != nil {
			<-s.dead
		}
		cause := ""
		s.note(err)
		if err != nil {
			cause = err.Error()
		}
		_ = json.NewEncoder(w).Encode(cause)
	}
}

func (s *session) note(refusal error) {
	if refusal != nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.refusals = append(s.refusals, refusal)
	}
}

// oneConn is a listener with a single connection.
type oneConn struct{ conn net.Conn }

func (l *oneConn) Accept() (conn net.Conn, _ error) {
	conn, l.conn = l.conn, nil
	if conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return &net.UnixAddr{Name: program} }

// firstBytes keeps the start of a stream.
type firstBytes struct{ kept bytes.Buffer }

func (f *firstBytes) Write(data []byte) (int, error) {
	f.kept.Write(data[:min(len(data), 4096-f.kept.Len())])
	return len(data), nil
}

func (f *firstBytes) String() string { return f.kept.String() }

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
