package applier_test

import (
	"crypto/sha256"
	"fmt"
	"sync"
	"testing"

	"github.com/eksapply/eksapply/pkg/applier"
)

// A stack remembers what CloudFormation does: the properties that it has sent for each set's resource.
type stack struct {
	mu     sync.Mutex
	latest map[string]string
	sent   map[stackRequest]properties
}

type (
	stackRequest struct{ set, id string }
	properties   struct{ now, old string }
)

func newStack() *stack {
	return &stack{latest: map[string]string{}, sent: map[stackRequest]properties{}}
}

// send returns a request's properties. One that is delivered again has those of its first time.
func (k *stack) send(request stackRequest, now string) properties {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, again := k.sent[request]; !again {
		k.sent[request] = properties{now, k.latest[request.set]}
		k.latest[request.set] = now
	}
	return k.sent[request]
}

// forget makes the set's next request a Create, unless this Delete has been sent before.
func (k *stack) forget(request stackRequest) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, again := k.sent[request]; !again || request.id == "" {
		k.sent[request] = properties{}
		delete(k.latest, request.set)
	}
}

// withProperty makes a request differ from those with the same manifests, as any other property of its resource would.
func (s scene) withProperty(value string) scene { s.property = value; return s }

// optionsFor adds the properties to a stack's request. How long it waits or whether it fails is no part of them,
// so that a test can choose both freely.
func (s scene) optionsFor(manifests []string) applier.ApplyOptions {
	options := s.options
	if options.RequestID != "" && !options.DryRun {
		hash := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", manifests, s.values, s.references, options.Phase, s.property))
		sent := s.stack.send(stackRequest{s.set, options.RequestID}, fmt.Sprintf("%x", hash))
		options.Properties, options.OldProperties = sent.now, sent.old
	}
	return options
}

func TestTheSceneSendsPropertiesAsAStackDoes(t *testing.T) {
	s := scene{T: t, set: "a", stack: newStack()}
	send := func(s scene, id, manifest string) properties {
		options := s.request(id).optionsFor([]string{manifest})
		return properties{options.Properties, options.OldProperties}
	}
	create, update, back := send(s, "1", "old"), send(s, "2", "new"), send(s, "3", "old")
	if create.old != "" || update.old != create.now || update.now == create.now || back != (properties{create.now, update.now}) {
		t.Errorf("a Create had %v, its Update %v, and the rollback %v", create, update, back)
	}
	if again := send(s, "2", "new"); again != update {
		t.Errorf("the Update had %v, and delivered again %v", update, again)
	}
	if other := send(s.withProperty("x"), "4", "old"); other.old != create.now || other.now == create.now {
		t.Errorf("an Update of another property had %v, after %v", other, back)
	}
	s.stack.forget(stackRequest{"a", "5"})
	if anew := send(s, "6", "old"); anew != create {
		t.Errorf("a Create after a Delete had %v, want %v", anew, create)
	}
}
