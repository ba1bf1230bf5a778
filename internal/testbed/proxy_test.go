package testbed

import (
	"context"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestFaults(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		fault  Fault
		status int
		stored bool
	}{
		"none": {Fault{}, 201, true},
		"fail": {Fail(503), 503, false},
		"drop": {Fault{Drop: true}, 0, false},
		"cut":  {Fault{Cut: true}, 0, true},
		"hang": {Fault{Hang: true}, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			ns, proxy := cluster.Namespace(t), cluster.Proxy(t)
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			proxy.Intercept(func(Request) Fault {
				if tc.fault.Hang {
					giveUp()
				}
				return tc.fault
			})
			obj := &unstructured.Unstructured{}
			obj.SetName("one")
			_, err := configMaps(proxy.Config(), ns).Create(ctx, obj, metav1.CreateOptions{})

			if (err == nil) != (tc.status == 201) || apierrors.IsServiceUnavailable(err) != (tc.status == 503) {
				t.Errorf("the client got %v", err)
			}
			if stored := cluster.Get(t, "v1", "ConfigMap", ns, "one") != nil; stored != tc.stored {
				t.Errorf("stored is %v, want %v", stored, tc.stored)
			}
			if got := proxy.Requests(); len(got) != 1 || !got[0].IsWrite() || got[0].Status != tc.status {
				t.Errorf("recorded %v, want one write with status %d", got, tc.status)
			}
		})
	}
}

func TestProxyStreamsWatches(t *testing.T) {
	t.Parallel()
	ns, proxy := cluster.Namespace(t), cluster.Proxy(t)
	watcher, err := configMaps(proxy.Config(), ns).Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=one", ResourceVersion: "0"})
	check(t, err, "watching")
	defer watcher.Stop()
	cluster.Create(t, "test", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: one, namespace: "+ns+"}")
	Eventually(t, "an event", func() bool {
		select {
		case event := <-watcher.ResultChan():
			return event.Type == "ADDED"
		default:
			return false
		}
	})
	if got := proxy.Requests(); len(got) != 1 || !got[0].IsWatch() || got[0].IsWrite() {
		t.Errorf("recorded %v, want one watch", got)
	}
}
