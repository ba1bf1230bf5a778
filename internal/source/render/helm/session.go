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

func (s *session) run(ctx context.Context, path string) (Answer, error) {
	working, stop := context.WithCancel(ctx)
	defer stop()
	var complaint firstBytes
	process := exec.CommandContext(working, path)
	process.Env, process.Stderr = []string{}, &complaint
	input, inputErr := process.StdinPipe()
	output, outputErr := process.StdoutPipe()
	if err := cmp.Or(inputErr, outputErr, process.Start()); err != nil {
		if ctx.Err() != nil {
			return Answer{}, stopped(ctx)
		}
		return Answer{}, object.InvalidInput.Errorf("%s cannot be started (%v): install the one of this build", program, err)
	}
	server := &http.Server{
		Handler: s.handler(), Protocols: &http.Protocols{}, ErrorLog: log.New(io.Discard, "", 0),
		BaseContext: func(net.Listener) context.Context { return working },
	}
	server.Protocols.SetUnencryptedHTTP2(true)
	_ = server.Serve(&oneConn{Conn(output, input, func() {})}) // returns at once, and leaves the connection served
	ending := process.Wait()
	stop()
	_ = server.Close()
	s.serving.Lock()

	for fault, code := range ExitCodes {
		if process.ProcessState.ExitCode() == code {
			return Answer{Fault: fault}, nil
		}
	}
	switch {
	case s.answer != nil:
		return *s.answer, s.refusalBehind(*s.answer)
	case ctx.Err() != nil:
		return Answer{}, stopped(ctx)
	default:
		firstLine, _, _ := strings.Cut(s.client.Mask(complaint.String()), "\n")
		return Answer{}, object.ApplyFailed.Errorf("%s ended without an answer (%v): if it was killed, it lacked memory. %s", program, ending, firstLine)
	}
}

// refusalBehind gives a failure the class of what caused it.
func (s *session) refusalBehind(answer Answer) error {
	for _, refusal := range s.refusals {
		if strings.Contains(answer.Cause, refusal.Error()) {
			return object.ClassOf(refusal).Errorf("%s", oneLine(s.client.Mask(answer.Cause)))
		}
	}
	return nil
}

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
	routes.HandleFunc("/", s.relay)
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

// firstBytes keeps the start of a stream.
type firstBytes struct{ kept bytes.Buffer }

func (f *firstBytes) Write(data []byte) (int, error) {
	f.kept.Write(data[:min(len(data), 4096-f.kept.Len())])
	return len(data), nil
}

func (f *firstBytes) String() string { return f.kept.String() }

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
