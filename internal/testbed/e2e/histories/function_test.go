package histories_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing/fstest"
	"time"

	"github.com/aws/aws-lambda-go/lambda/messages"

	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/handler"
)

// event is a JSON object.
type event = map[string]any

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// A transcript has all that the function and the diffs have shown.
type transcript struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (t *transcript) Write(text []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.text.Write(text)
}

func (t *transcript) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.text.String()
}

func (h *history) newFunction() *handler.Handler {
	return handler.New(handler.Config{
		Bundle:      fstest.MapFS{"applier.yaml": {Data: []byte("recordNamespace: " + h.ns)}},
		ClusterName: h.ns, Region: testbed.Region, StatusPrefix: "/" + h.ns,
		Logger: slog.New(slog.NewJSONHandler(&h.outputs, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
}

func (h *history) invoke(e event, result any) error {
	ctx, stop := context.WithTimeout(h.Context(), 10*time.Minute)
	defer stop()
	answer, err := h.function.Invoke(ctx, []byte(asJSON(e)))
	fmt.Fprintln(&h.outputs, string(answer), err)
	if failure, failed := errors.AsType[messages.InvokeResponse_Error](err); failed {
		return errors.New(failure.Message)
	}
	if err == nil && result != nil {
		h.must(json.Unmarshal(answer, result))
	}
	return err
}

// killed runs work that dies at one of its first writes, which may or may not have arrived. It reports whether the work came that far.
func (h *history) killed(work func()) bool {
	at := 1 + int(h.random.Int64N(14))
	if !h.proxy.Kill(at, choose(h.random, testbed.Fault{Cut: true}, testbed.Fault{Drop: true}), work) {
		return false
	}
	h.Logf("  it was killed at write %d", at)
	h.expireLocks()
	h.checkAlways()
	return true
}

// expireLocks spares the history the wait for a dead run's lease.
func (h *history) expireLocks() {
	for _, set := range h.everySet {
		at := inventory.Set{Name: set, Namespace: map[bool]string{true: "kube-system", false: h.ns}[h.caller == cdk]}.Address()
		h.ExpireLock(h, at.Namespace, at.Name)
	}
}
