// Package helmworker is the program eksapply-helm: Helm's SDK, in a process that can be
// stopped. Import it only to build that program, since it doubles the size of a binary.
package helmworker

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"

	"k8s.io/klog/v2"

	"github.com/eksapply/eksapply/internal/source/render"
	"github.com/eksapply/eksapply/internal/source/render/helm"
)

// host is in every URL, and is never resolved.
const host = "http://eksapply.invalid"

// A worker does the jobs of the process that started it.
type worker struct {
	parent http.RoundTripper
	// served is what the cluster last said of itself, or nil.
	served *served
}

// Work does the jobs that eksapply gives it over these pipes, and returns only if it cannot. It ends the process
// if eksapply goes away, or if a chart outgrows its memory.
func Work(in io.Reader, out io.WriteCloser) error {
	// Helm logs what templates and servers say, which may be secret.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	klog.SetSlogLogger(slog.Default())

	parent, err := connect(helm.Conn(in, out, func() { os.Exit(1) }))
	for w := (&worker{parent: parent}); err == nil; {
		err = w.doJob()
		render.Shrink()
	}
	return err
}

func (w *worker) doJob() error {
	var request helm.Request
	if err := w.ask(helm.JobPath, nil, &request); err != nil {
		return err
	}
	if request.Rediscover {
		w.served = nil
	}
	stopWatching := render.Watch(request.MemoryLimit)
	result, err := w.render(request.Job)
	stopWatching()
	answer := helm.Answer{Result: result}
	if err != nil {
		answer.Failure, answer.BadChart = err.Error(), errors.As(err, new(badChart))
	}
	body, err := answer.Encoded()
	if err != nil {
		return err
	}
	render.Shrink()
	return w.ask(helm.ResultPath, body, nil)
}

func connect(conn net.Conn) (http.RoundTripper, error) {
	transport := &http.Transport{
		Protocols: &http.Protocols{}, DisableCompression: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return transport.NewClientConn(context.Background(), "http", "eksapply.invalid:80")
}

// ask sends a question and reads an answer, either of which may be nil.
func (w *worker) ask(path string, question io.Reader, answer any) error {
	response, err := (&http.Client{Transport: w.parent}).Post(host+path, "application/octet-stream", question)
	if err != nil {
		return fmt.Errorf("eksapply does not answer: %w", err)
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode != http.StatusOK:
		return errors.New(helm.OtherVersion)
	case answer == nil:
		return nil
	default:
		return gob.NewDecoder(response.Body).Decode(answer)
	}
}

// badChart is a fault of the chart or its values, which no retry mends.
type badChart struct{ error }
