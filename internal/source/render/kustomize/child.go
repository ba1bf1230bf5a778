package kustomize

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"runtime/debug"

	"github.com/eksapply/eksapply/internal/source/render"
)

const childVariable = "EKSAPPLY_KUSTOMIZE_CHILD"

// As an init, this needs no line in the main of a program that embeds the applier.
func init() {
	if os.Getenv(childVariable) == "" {
		return
	}
	log.SetFlags(0)
	var asked request
	if err := json.NewDecoder(os.Stdin).Decode(&asked); err != nil {
		log.Fatal(err)
	}
	http.DefaultTransport = noNetwork{}
	debug.SetMaxStack(16 << 20)
	render.Watch(asked.MemoryLimit)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // it ends with the program that waits, on every system
		os.Exit(1)
	}()

	result, err := build(asked.Job)
	if err := json.NewEncoder(os.Stdout).Encode(answer{result, explain(err)}); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// ErrRemote is the cause for a URL, or a Git repository, in a kustomization.
var ErrRemote = errors.New("is remote, and nothing is fetched: copy it into the bundle, as `kustomize localize` does")

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) { return nil, ErrRemote }
