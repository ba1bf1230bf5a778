package inventory

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
)

// Delivery says whether a stack's request has come before. Lambda may deliver one twice, and hours late.
type Delivery int

const (
	// Due is a new request, or the latest one again after it was cut short.
	Due Delivery = iota
	// Completed is a request that has succeeded before.
	Completed
	// Overtaken is a request that failed, and that a later one has followed.
	Overtaken
)

const keptRequests = 20

func remembering(requests []string, request string) []string {
	requests = append(slices.DeleteFunc(requests, func(r string) bool { return r == request }), request)
	return requests[max(0, len(requests)-keptRequests):]
}

// Begin remembers that a request is the latest.
func (r *Record) Begin(request string) {
	if request != "" {
		r.Attempts = remembering(r.Attempts, request)
	}
}

// Complete remembers a request that must not be applied again.
func (r *Record) Complete(request, owner string) {
	r.Owner, r.Requests = owner, remembering(r.Requests, request)
}

// Inherit hands the set of a resource that was retained to a new one. Its objects were there before that, so its rollback keeps them.
func (r *Record) Inherit() {
	if len(r.Requests) == 0 {
		return
	}
	r.Requests, r.Completed, r.Before = nil, Checkpoint{}, Checkpoint{}
	for i := range r.Entries {
		r.Entries[i].Inherited, r.Entries[i].Provisional = true, true
	}
}

// Checkpoint is a state that a stack may ask for again.
type Checkpoint struct {
	// Properties is a hash of the resource's properties.
	Properties string `json:"properties,omitempty"`
	Releases   Pins   `json:"releases,omitempty"`
}

// Delivery judges a request, by the record and by the requests of the deleted sets that lay beside it.
// It must follow the read of the record: a set's requests get their tombstones before its record goes.
func (s *Stored) Delivery(ctx context.Context, client *kube.Client, request string) (Delivery, error) {
	switch at := slices.Index(s.Attempts, request); {
	case request == "" || s.Set.Name == "":
		return Due, nil
	case slices.Contains(s.Requests, request):
		return Completed, nil
	case at >= 0 && at < len(s.Attempts)-1:
		return Overtaken, nil
	case at >= 0:
		return Due, nil
	}
	tombstones, err := client.Get(ctx, s.tombstonesAddress())
	if tombstones == nil && (err == nil || kube.IsForbidden(err)) {
		return Due, nil
	}
	if err != nil {
		return Due, err
	}
	for _, delivery := range []Delivery{Completed, Overtaken} {
		if tombstones.Text("data", s.tombstone(request, delivery)) != "" {
			return delivery, nil
		}
	}
	return Due, nil
}

// Lambda gives an event up after six hours.
const tombstoneLifetime = 24 * time.Hour

// DeletedSets is one Secret for all the deleted sets of a namespace, so that they leave nothing that adds up.
func DeletedSets(namespace string) kube.Address {
	return kube.Secrets.At(namespace, "eksapply-deleted-sets")
}

func (s *Stored) tombstonesAddress() kube.Address { return DeletedSets(s.Set.Address().Namespace) }

func (s *Stored) tombstone(request string, delivery Delivery) string {
	sum := sha256.Sum256([]byte(s.Set.Name + "\x00" + request))
	return fmt.Sprintf("%x.%s", sum[:12], map[Delivery]string{Completed: "completed", Overtaken: "failed"}[delivery])
}

// LeaveTombstones remembers the requests of a set whose record is about to go, and forgets those of long ago.
func (s *Stored) LeaveTombstones(ctx context.Context, client *kube.Client) error {
	if len(s.Requests)+len(s.Attempts) == 0 {
		return nil
	}
	data := map[string]any{}
	until := base64.StdEncoding.EncodeToString([]byte(strconv.FormatInt(time.Now().Add(tombstoneLifetime).Unix(), 10)))
	for _, request := range slices.Concat(s.Attempts, s.Requests) {
		delivery := Overtaken
		if slices.Contains(s.Requests, request) {
			delivery = Completed
		}
		data[s.tombstone(request, delivery)] = until
	}
	at, writer := s.tombstonesAddress(), kube.Writer{Client: client, Manager: marks.OwnerManager}
	tombstones, err := client.Get(ctx, at)
	if err != nil {
		return err
	}
	if tombstones == nil {
		empty := map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": at.Name}}
		if _, err := writer.Create(ctx, at, &unstructured.Unstructured{Object: empty}); err != nil && !kube.IsConflict(err) {
			return err
		}
	} else {
		for _, key := range expired(tombstones) {
			data[key] = nil
		}
	}
	_, err = writer.Merge(ctx, at, map[string]any{"data": data})
	return err
}

func expired(tombstones *kube.Live) (keys []string) {
	data, _, _ := unstructured.NestedStringMap(tombstones.Object().Object, "data")
	for key, value := range data {
		text, _ := base64.StdEncoding.DecodeString(value) // the server stores only valid base64
		if until, _ := strconv.ParseInt(string(text), 10, 64); until < time.Now().Unix() {
			keys = append(keys, key)
		}
	}
	return keys
}
