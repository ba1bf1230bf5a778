package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/render"
	"github.com/eksapply/eksapply/pkg/object"
)

// session is the life of one worker.
type session struct {
	client  *kube.Client
	request Request
	// serving is held for reading by each request, and for writing once the worker has ended.
	serving sync.RWMutex

	mutex  sync.Mutex // guards the rest
	answer *Answer
	// refusals are the failures that the worker was told of. It hands back only their words.
	refusals []error
}

// run returns a limit of package render as it is. The error of a worker that failed comes with its result.
func (s *session) run(ctx context.Context, worker render.Child) (Result, error) {
	working, stop := context.WithCancel(ctx)
	server := &http.Server{
		Handler: s.handler(), Protocols: &http.Protocols{}, ErrorLog: log.New(io.Discard, "", 0),
		BaseContext: func(net.Listener) context.Context { return working },
	}
	server.Protocols.SetUnencryptedHTTP2(true)
	ending := worker.Run(ctx, func(input io.WriteCloser, output io.Reader) {
		_ = server.Serve(&oneConn{Conn(output, input, func() {})}) // returns at once, and leaves the connection served
	})
	stop()
	_ = server.Close()
	s.serving.Lock()

	switch crash, crashed := errors.AsType[*render.Crash](ending); {
	case s.answer != nil:
		return s.answer.Result, s.failure()
	case errors.Is(ending, render.ErrOutOfMemory), errors.Is(ending, render.ErrOutOfTime):
		return Result{}, ending
	case ctx.Err() != nil:
		return Result{}, stopped(ctx)
	case crashed:
		firstLine, _, _ := strings.Cut(s.mask(crash.Head), "\n")
		return Result{}, object.ApplyFailed.Errorf("%s ended without an answer (%v): if it was killed, it lacked memory. %s", program, ending, firstLine)
	default:
		return Result{}, object.InvalidInput.Errorf("%s cannot be started (%v): install the one of this build", program, cmp.Or(ending, errors.New("it gave no answer")))
	}
}

func (s *session) mask(text string) string {
	if s.client == nil { // then no secret has been read
		return text
	}
	return s.client.Mask(text)
}

// failure gives the answer's failure the class of what caused it.
func (s *session) failure() error {
	if s.answer.Failure == "" {
		return nil
	}
	class, words := object.ApplyFailed, strings.Join(strings.Fields(s.mask(s.answer.Failure)), " ")
	if i := slices.IndexFunc(s.refusals, func(refusal error) bool { return strings.Contains(s.answer.Failure, refusal.Error()) }); i >= 0 {
		class = object.ClassOf(s.refusals[i])
	} else if s.answer.BadChart {
		return object.InvalidInput.Errorf("%w", ChartFault(words))
	}
	return class.Errorf("%s", words)
}

// ChartFault is what Helm says of a chart, its values or its patches. It may repeat anything that the templates had.
type ChartFault string

func (f ChartFault) Error() string { return string(f) }

// IsChartFault reports whether an error is one.
func IsChartFault(err error) bool { return errors.As(err, new(ChartFault)) }

func stopped(ctx context.Context) error {
	why := context.Cause(ctx).Error()
	if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		why = "time ran out"
	}
	return object.Unavailable.Errorf("the chart was not rendered, since %s: look for a template that loops, or allow more time", why)
}

func (s *session) handler() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc(JobPath, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(s.request) })
	routes.HandleFunc(ResultPath, s.takeAnswer)
	if s.client != nil { // else all is not found
		routes.HandleFunc("/", s.relay)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.serving.TryRLock() {
			defer s.serving.RUnlock()
			routes.ServeHTTP(w, r)
		}
	})
}

func (s *session) takeAnswer(w http.ResponseWriter, r *http.Request) {
	var answer Answer
	if json.NewDecoder(r.Body).Decode(&answer) == nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.answer = cmp.Or(s.answer, &answer)
	}
	_ = json.NewEncoder(w).Encode("")
}

func (s *session) relay(w http.ResponseWriter, r *http.Request) {
	// To ask for a kind that does not exist is the chart's fault.
	if refusal := s.client.Relay(w, r); refusal != nil && !kube.IsNotFound(refusal) {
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
