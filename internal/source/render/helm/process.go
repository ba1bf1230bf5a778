package helm

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/source/render"
	"github.com/eksapply/eksapply/pkg/object"
)

// A process is a running worker. It does one job at a time.
type process struct {
	requests chan Request
	current  atomic.Pointer[session]
	// discovered is no later than the worker's last look at what the cluster serves.
	discovered time.Time

	kill context.CancelCauseFunc
	// ended is closed once ending is set.
	ended  chan struct{}
	ending error
}

// lazyCollector spares a small chart every collection. A large one is held to its memory by render.Watch.
const lazyCollector = "GOGC=300"

var errOtherVersion = object.InvalidInput.Errorf("%s", OtherVersion)

func start(path string) *process {
	life, kill := context.WithCancelCause(context.Background())
	p := &process{requests: make(chan Request), kill: kill, ended: make(chan struct{})}
	server := &http.Server{Handler: p, Protocols: &http.Protocols{}, ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols.SetUnencryptedHTTP2(true)
	_, giveBack := memory.Lend(idleBytes, idleBytes)
	go func() {
		defer close(p.ended)
		defer giveBack()
		p.ending = render.Run(life, path, []string{lazyCollector}, func(input io.WriteCloser, output io.Reader) {
			_ = server.Serve(&oneConn{Conn(output, input, func() {})}) // returns at once, and leaves the connection served
		})
		if errors.Is(context.Cause(life), errOtherVersion) {
			p.ending = errOtherVersion
		}
		_ = server.Close()
	}()
	return p
}

func (p *process) stop() {
	p.kill(nil)
	<-p.ended
}

func (p *process) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch path := r.URL.Path; {
	case path == JobPath:
		select {
		case request := <-p.requests:
			_ = gob.NewEncoder(w).Encode(request) // the worker has ended
		case <-r.Context().Done():
		}
	case path != ResultPath && strings.HasPrefix(path, ownPaths):
		p.kill(errOtherVersion)
		<-p.ended
	default:
		p.current.Load().ServeHTTP(w, r)
	}
}

// do returns the worker's answer or else, once it has ended, why it gave none. A limit of package render comes as it is.
func (p *process) do(s *session, request Request) (*Answer, error) {
	p.current.Store(s)
	defer s.end()
	for requests := p.requests; ; {
		select {
		case requests <- request:
			requests = nil
		case answer := <-s.answers:
			return answer, nil
		case <-s.ctx.Done():
			p.stop()
			if cause := context.Cause(s.ctx); errors.Is(cause, render.ErrOutOfTime) {
				return nil, cause
			}
			return nil, stopped(s.ctx)
		case <-p.ended:
			return nil, p.lastWords(s.mask)
		}
	}
}

func (p *process) lastWords(mask func(string) string) error {
	switch crash, crashed := errors.AsType[*render.Crash](p.ending); {
	case errors.Is(p.ending, render.ErrOutOfMemory), errors.Is(p.ending, errOtherVersion):
		return p.ending
	case crashed:
		firstLine, _, _ := strings.Cut(mask(crash.Head), "\n")
		return object.ApplyFailed.Errorf("%s ended without an answer (%v): if it was killed, it lacked memory. %s", program, p.ending, firstLine)
	default:
		return object.InvalidInput.Errorf("%s cannot be started (%v): install the one of this build", program, cmp.Or(p.ending, errors.New("it gave no answer")))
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
