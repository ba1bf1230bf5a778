// Package helmworker is the program eksapply-helm: Helm's SDK, in a process that can be
// stopped. Import it only to build that program, since it triples the size of a binary.
package helmworker

import (
	"bytes"
	"context"
	"encoding/json"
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

// parent is the process that started this one.
type parent struct{ transport http.RoundTripper }

// Work does the one job that eksapply gives it over these pipes. It ends the process
// if eksapply goes away, or if a chart outgrows its memory.
func Work(in io.Reader, out io.WriteCloser) error {
	// Helm logs what templates and servers say, which may be secret.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	klog.SetSlogLogger(slog.Default())

	p, err := connect(helm.Conn(in, out, func() { os.Exit(1) }))
	if err != nil {
		return err
	}
	var request helm.Request
	if err := p.ask(helm.JobPath, nil, &request); err != nil {
		return err
	}
	finish := func(answer helm.Answer) error { return p.ask(helm.ResultPath, answer, new(string)) }
	if request.Protocol != helm.Protocol {
		return finish(helm.Answer{BadChart: true, Failure: "eksapply-helm is of another version than eksapply: install both from one build"})
	}
	stopWatching := render.Watch(request.MemoryLimit)
	result, err := renderJob(request.Job, p.transport)
	stopWatching()
	answer := helm.Answer{Result: result}
	if err != nil {
		answer.Failure, answer.BadChart = err.Error(), errors.As(err, new(badChart))
	}
	return finish(answer)
}

func connect(conn net.Conn) (parent, error) {
	transport := &http.Transport{
		Protocols: &http.Protocols{}, DisableCompression: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	client, err := transport.NewClientConn(context.Background(), "http", "eksapply.invalid:80")
	return parent{client}, err
}

func (p parent) ask(path string, question, answer any) error {
	body, err := json.Marshal(question)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Transport: p.transport}).Post(host+path, "application/json", bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("eksapply does not answer: %w", err)
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(answer)
}

// badChart is a fault of the chart or its values, which no retry mends.
type badChart struct{ error }
