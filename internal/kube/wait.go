package kube

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/eksapply/eksapply/pkg/object"
)

// Until calls look, and again whenever one of the objects or collections that
// it returned changes, until it returns none. When the time is up it returns
// the error of Interrupted.
//
// A watch only wakes it, and look reads for itself. So a watch that breaks or
// is forbidden costs time, and never gives a wrong answer.
func (c *Client) Until(ctx context.Context, limit time.Duration, look func() (pending []Address, err error)) error {
	return c.Follow(ctx, limit, func() (Pending, error) {
		changes, err := look()
		return Pending{Changes: changes}, err
	})
}

// Pending is what the next look waits for.
type Pending struct {
	Changes []Address
	// Time, if set, is when to look even if nothing has changed.
	Time time.Time
}

// Follow is Until for a look whose answer may also change with time alone.
func (c *Client) Follow(ctx context.Context, limit time.Duration, look func() (Pending, error)) error {
	ctx, stop := context.WithTimeout(ctx, limit)
	defer stop()
	wake := make(chan struct{}, 1)
	watched := map[Address]bool{}
	pace := rate.NewLimiter(rate.Every(250*time.Millisecond), 4)
	for {
		pending, err := look()
		if err != nil || len(pending.Changes) == 0 {
			return err
		}
		for _, at := range watchesFor(pending.Changes) {
			if !watched[at] && !watched[at.Collection()] {
				watched[at] = true
				go c.watch(ctx, at, wake)
			}
		}
		var due <-chan time.Time
		if !pending.Time.IsZero() {
			due = time.After(time.Until(pending.Time))
		}
		select {
		case <-wake:
		case <-due:
		case <-ctx.Done():
			return Interrupted(ctx)
		}
		if err := Sleep(ctx, pace.Reserve().Delay()); err != nil {
			return err
		}
	}
}

// watchesFor watches a few objects by name, and many through their collection.
func watchesFor(pending []Address) (watches []Address) {
	groups := map[Address][]Address{}
	for _, at := range pending {
		// A right to watch may cover single names only, so repeats must not add up to a collection.
		if members := groups[at.Collection()]; len(members) < fewestListed && !slices.Contains(members, at) {
			groups[at.Collection()] = append(members, at)
		}
	}
	for collection, members := range groups {
		if len(members) >= fewestListed {
			members = []Address{collection}
		}
		watches = append(watches, members...)
	}
	return watches
}

func watchOf(at Address) call {
	request := call{method: http.MethodGet, to: at.Collection(), query: url.Values{"watch": {"true"}}}
	if at.Name != "" {
		request.query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", at.Name).String())
	}
	return request
}

// watch signals wake on each change, and once a second while it cannot watch.
func (c *Client) watch(ctx context.Context, at Address, wake chan<- struct{}) {
	signal := func() {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	request := watchOf(at)
	request.accept = asMetadata
	for {
		// A connection can die without a word, so no watch is trusted for long.
		attempt, stop := context.WithTimeout(ctx, 30*time.Second)
		stream, err := c.request(request).Stream(attempt)
		signal() // for what changed before the watch began
		if err == nil {
			for events := json.NewDecoder(stream); events.Decode(&struct{}{}) == nil; {
				signal()
			}
			_ = stream.Close()
		}
		expired := attempt.Err() != nil
		stop()
		if ctx.Err() != nil || !expired && Sleep(ctx, time.Second) != nil {
			return
		}
	}
}

// Await waits until an object, which is nil while it is missing, satisfies done. It returns the last one seen.
func (c *Client) Await(ctx context.Context, at Address, limit time.Duration, done func(*Live) bool) (last *Live, err error) {
	err = c.Until(ctx, limit, func() ([]Address, error) {
		live, err := c.Get(ctx, at)
		if err != nil {
			return nil, err
		}
		last = live
		if done(live) {
			return nil, nil
		}
		return []Address{at}, nil
	})
	return last, err
}

// AwaitAfter is Await for an object that has just been written, and that is about to be done. It takes the next
// versions from a watch, which saves reading a bulky object again and again.
func (c *Client) AwaitAfter(ctx context.Context, at Address, written *Live, limit time.Duration, done func(*Live) bool) (*Live, error) {
	watching, stop := context.WithTimeout(ctx, briefTimeout)
	defer stop()
	request := watchOf(at)
	request.query.Set("resourceVersion", written.ResourceVersion)
	if stream, err := c.request(request).Stream(watching); err == nil {
		defer stream.Close()
		var event struct {
			Type   string
			Object json.RawMessage
		}
		for events := json.NewDecoder(stream); events.Decode(&event) == nil && event.Type == "MODIFIED"; event.Object = nil {
			if live, err := newLive(at.Kind, event.Object, true); err == nil && done(live) {
				return live, nil
			}
		}
	}
	return c.Await(ctx, at, limit, done)
}

// AwaitGone waits until a deleted object has left. If it stays, the error names what holds it.
func (c *Client) AwaitGone(ctx context.Context, at Address, deleted *Live, limit time.Duration) error {
	last, err := c.Await(ctx, at, limit, func(live *Live) bool {
		if live == nil || live.UID != deleted.UID {
			return true
		}
		c.Waiting(at.Ref().String() + " to go" + heldBy(live.ObjectMeta))
		return false
	})
	if err != nil && last != nil && Fault(err).Code == 0 {
		return object.NotReady.Errorf("still terminating%s: check the controller that should finish the deletion", c.Mask(heldBy(last.ObjectMeta)))
	}
	return err
}

func heldBy(meta metav1.ObjectMeta) string {
	if len(meta.Finalizers) == 0 {
		return ""
	}
	return ", held by the finalizers " + strings.Join(meta.Finalizers, ", ")
}
