package inventory

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

var cluster *testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster, testbed.Options{NoControllers: true}) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, config *rest.Config) *kube.Client {
	client, err := kube.New(config, kube.Options{})
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func read(t *testing.T, client *kube.Client, set Set) *Stored {
	t.Helper()
	stored, err := Read(t.Context(), client, set)
	must(t, err)
	return stored
}

// The sample stands for records in users' clusters: never change it, or what it is expected to hold.
func TestOpensVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/record-v1.yaml")
	must(t, err)
	cluster.Create(t, "eksapply", string(sample))
	want := &Record{
		Set: "arn:aws:cloudformation:eu-west-1:111122223333:stack/shop/1/Web", Owner: "kubectl-Web", Requests: []string{"request-1", "request-2"},
		Entries: []Entry{
			{Ref: object.Ref{APIVersion: "v1", Kind: "Namespace", Name: "shop"}, Phase: object.Base, UID: "uid-1", Origin: "adopted", Inherited: true, Provisional: true},
			{
				Ref: object.Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: "web"}, Phase: object.Base,
				UID: "uid-2", Origin: "created", Manifest: "bWFuaWZlc3Qh", ResourceVersion: "4711", LiveHash: "c2VhbHNlYWwh", Secret: true,
			},
			{Ref: object.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "shop", Name: "leaving"}, Phase: object.Base, UID: "uid-3", Released: true},
			{Ref: object.Ref{APIVersion: "example.com/v1", Kind: "Route", Namespace: "shop", Name: "intended"}, Phase: object.PostHelm},
		},
	}
	if diff := cmp.Diff(want, read(t, connect(t, cluster.Config()), Set{Name: want.Set}).Record); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestTenThousandObjectsFit(t *testing.T) {
	client := connect(t, cluster.Config())
	for _, nameLength := range []int{10, 63} {
		set := Set{Name: fmt.Sprint("large", nameLength)}
		stored := read(t, client, set)
		for i := range 10_000 {
			name := strings.ToLower(rand.Text() + rand.Text() + rand.Text())[:nameLength] // as hard to compress as names get
			stored.Entries = append(stored.Entries, Entry{
				Ref: object.Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: name}, Phase: object.Base, Origin: "created",
				UID: string(uuid.NewUUID()), Manifest: rand.Text()[:12], ResourceVersion: fmt.Sprint(1e9 + 7*i), LiveHash: rand.Text()[:12],
			})
		}
		lock, _, err := stored.Lock(t.Context(), client)
		must(t, err)
		must(t, lock.Unlock(t.Context()))
		got := read(t, client, set).Index()
		for _, entry := range stored.Entries {
			if kept := got[entry.ID()]; kept.UID != entry.UID || nameLength == 10 && kept != entry {
				t.Fatalf("stored %v, and read %v", entry, kept)
			}
		}
	}
}

func TestOnlyOneOfTwoReadersGetsTheLock(t *testing.T) {
	client, set := connect(t, cluster.Config()), Set{Name: "contested"}
	for range 2 { // without a record, and with one
		first, second := read(t, client, set), read(t, client, set)
		lock, _, err := first.Lock(t.Context(), client)
		must(t, err)
		if _, _, err := second.Lock(t.Context(), client); !errors.Is(err, ErrChanged) {
			t.Errorf("the second got %v", err)
		}
		must(t, lock.Unlock(t.Context()))
	}
}

func TestARunThatLostItsLockCannotWrite(t *testing.T) {
	client, set := connect(t, cluster.Config()), Set{Name: "overtaken"}
	frozen := read(t, client, set)
	lost, _, err := frozen.Lock(t.Context(), client)
	must(t, err)
	successor := read(t, client, set)
	successor.Owner = "successor"
	lock, _, err := successor.Lock(t.Context(), client)
	must(t, err)
	defer lock.stopRenewing()

	frozen.Owner = "frozen"
	for _, write := range []func(context.Context) error{lost.Save, lost.Unlock, lost.Remove} {
		if err := write(t.Context()); !errors.Is(err, errLost) {
			t.Errorf("got %v", err)
		}
	}
	if now := read(t, client, set); now.Owner != "successor" || !now.Locked() {
		t.Errorf("the record is %+v", now.Record)
	}
}

func TestTheLeaseIsRenewedAndWorkStopsWhenItCannotBe(t *testing.T) {
	proxy := cluster.Proxy(t)
	client, set := connect(t, proxy.Config()), Set{Name: "renewed"}
	lock, work, err := read(t, client, set).Lock(t.Context(), client)
	must(t, err)
	defer lock.stopRenewing()
	until := func() string { return read(t, client, set).secret.Annotations[untilAnnotation] }
	first := until()
	testbed.Eventually(t, "a renewal", func() bool { return until() > first })
	must(t, work.Err())
	proxy.Intercept(func(testbed.Request) testbed.Fault { return testbed.Fail(http.StatusForbidden) })
	testbed.Eventually(t, "the work to be stopped", func() bool { return errors.Is(context.Cause(work), errLost) })
}

func TestTheLeaseEndsWithItsHoldersDeadline(t *testing.T) {
	client, set := connect(t, cluster.Config()), Set{Name: "brief"}
	ctx, stop := context.WithTimeout(t.Context(), lease/3)
	defer stop()
	lock, _, err := read(t, client, set).Lock(ctx, client)
	must(t, err)
	defer lock.stopRenewing()
	if left := read(t, client, set).leaseLeft(); left > lease/3 {
		t.Errorf("the lease has %v left", left)
	}
}

func TestAnySetsNameMakesASecretsName(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{"a", "A", "a/", "-", "ünï cödé", "a,b=c", "../a", strings.Repeat("long-", 200)} {
		set := Set{Name: name, Namespace: strings.Repeat("n", 63)}
		secret := set.Address().Name
		if len(validation.IsDNS1123Subdomain(secret)) > 0 || seen[secret] || !wellFormedKey.MatchString(set.Key()) || len("eksapply:"+set.Key()) > 128 {
			t.Errorf("%q makes %q", name, secret)
		}
		seen[secret] = true
	}
}
