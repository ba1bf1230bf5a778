package helm

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/object"
)

// A session serves a worker during one job.
type session struct {
	ctx     context.Context
	cancel  context.CancelFunc
	client  *kube.Client
	answers chan *Answer
	// serving is held for reading by each read of the cluster, and for writing once the job has ended.
	serving sync.RWMutex

	mutex sync.Mutex
	// refusals are the failures that the worker was told of. It hands back only their words.
	refusals []error
}

func newSession(ctx context.Context, client *kube.Client) *session {
	s := &session{client: client, answers: make(chan *Answer, 1)}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

func (s *session) end() {
	s.cancel()
	s.serving.Lock()
}

func (s *session) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == ResultPath:
		answer, err := readAnswer(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest) // which ends the worker, if that is not the cause
			return
		}
		s.answers <- answer
	case s.client == nil || !s.serving.TryRLock():
		http.NotFound(w, r)
	default:
		defer s.serving.RUnlock()
		// To ask for a kind that does not exist is the chart's fault.
		if refusal := s.client.Relay(w, r.WithContext(s.ctx)); refusal != nil && !kube.IsNotFound(refusal) {
			s.mutex.Lock()
			defer s.mutex.Unlock()
			s.refusals = append(s.refusals, refusal)
		}
	}
}

func (s *session) mask(text string) string {
	if s.client == nil { // then no secret has been read
		return text
	}
	return s.client.Mask(text)
}

// failure gives an answer's failure the class of what caused it.
func (s *session) failure(answer *Answer) error {
	if answer.Failure == "" {
		return nil
	}
	class, cause := object.ApplyFailed, words.OneLine(s.mask(answer.Failure))
	if i := slices.IndexFunc(s.refusals, func(refusal error) bool { return strings.Contains(answer.Failure, refusal.Error()) }); i >= 0 {
		class = object.ClassOf(s.refusals[i])
	} else if answer.BadChart {
		return object.InvalidInput.Errorf("%w", ChartFault(cause))
	}
	return class.Errorf("%s", cause)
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
