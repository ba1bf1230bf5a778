// Package inventory keeps a set's record and its lock, and decides what may be pruned.
package inventory

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	// formatVersion changes only with a migration; docs/record.md describes the format.
	formatVersion = 1

	maxStoredBytes   = 1<<20 - 1024 // a Secret holds 1 MiB
	maxUnpackedBytes = 32 << 20
	keptRequests     = 20
)

// Record is what a set has applied to a cluster.
type Record struct {
	Set string `json:"set"`
	// Owner is the physical id of the CloudFormation resource that last completed a request.
	Owner string `json:"owner,omitempty"`
	// Requests are the latest completed requests, oldest first.
	Requests []string `json:"requests,omitempty"`
	// Entries are in the order in which they were planned.
	Entries []Entry `json:"entries"`
}

// Entry is one object of a set.
type Entry struct {
	object.Ref
	Phase object.Phase `json:"phase"`
	// Released means that the set is letting the object go, so that it no longer holds other sets back.
	Released bool `json:"released,omitempty"`
	// Inherited means that the object was there before the set listed it, and belonged to no other.
	Inherited bool `json:"inherited,omitempty"`
	// OnTrial means that the run which inherited the object may yet be rolled back.
	OnTrial bool `json:"onTrial,omitempty"`
	// Secret means that the live object may hold the value of a secret replacement.
	Secret bool `json:"secret,omitempty"`

	// UID and Origin are empty from before a write until its result is known.
	UID    string `json:"uid,omitempty"`
	Origin string `json:"origin,omitempty"`

	// These three only save work: without them, the object is applied again.
	Manifest        string `json:"manifest,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`
	Seal            string `json:"seal,omitempty"`
}

// Index returns the entries by identity.
func (r *Record) Index() map[object.ID]Entry {
	index := make(map[object.ID]Entry, len(r.Entries))
	for _, entry := range r.Entries {
		index[entry.ID()] = entry
	}
	return index
}

// Put moves the entries to the end of the record, in place of those of the same objects.
func (r *Record) Put(entries ...Entry) {
	r.Drop(entries...)
	r.Entries = append(r.Entries, entries...)
}

// Drop removes the entries of these objects.
func (r *Record) Drop(entries ...Entry) {
	dropped := (&Record{Entries: entries}).Index()
	r.Entries = slices.DeleteFunc(r.Entries, func(entry Entry) bool {
		_, found := dropped[entry.ID()]
		return found
	})
}

// Release marks the entries of these objects as released.
func (r *Record) Release(entries ...Entry) {
	released := (&Record{Entries: entries}).Index()
	for i, entry := range r.Entries {
		if _, found := released[entry.ID()]; found {
			r.Entries[i].Released = true
		}
	}
}

// Complete remembers a request that must not be applied again.
func (r *Record) Complete(request, owner string) {
	r.Owner = owner
	r.Requests = append(r.Requests, request)
	r.Requests = r.Requests[max(0, len(r.Requests)-keptRequests):]
}

// encode returns the data of the record's Secret.
func (r *Record) encode() (map[string][]byte, error) {
	packed := pack(r)
	if len(packed) > maxStoredBytes {
		lean := *r
		lean.Entries = slices.Clone(r.Entries)
		for i := range lean.Entries {
			lean.Entries[i].Manifest, lean.Entries[i].ResourceVersion, lean.Entries[i].Seal = "", "", ""
		}
		packed = pack(&lean)
	}
	if len(packed) > maxStoredBytes {
		return nil, object.InvalidInput.Errorf("the record of %d objects does not fit a Secret's 1 MiB: split the bundle into several sets", len(r.Entries))
	}
	return map[string][]byte{"version": []byte(strconv.Itoa(formatVersion)), "record": packed}, nil
}

func pack(r *Record) []byte {
	// None of these can fail on a buffer and plain strings.
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_ = json.NewEncoder(zipper).Encode(r)
	_ = zipper.Close()
	return packed.Bytes()
}

// decode opens a record's Secret. What it cannot vouch for it refuses: a
// record misread as empty would orphan objects, or free those of another set.
func decode(secret *kube.Live) (*Record, error) {
	field := func(name string) []byte {
		value, _ := base64.StdEncoding.DecodeString(secret.Text("data", name)) // the server stores only valid base64
		return value
	}
	name := secret.Namespace + "/" + secret.Name
	version, _ := strconv.Atoi(string(field("version")))
	if version > formatVersion {
		return nil, object.InvalidInput.Errorf(
			"the record in Secret %s has format %d, and this eksapply reads up to %d: upgrade eksapply; nothing was deleted", name, version, formatVersion)
	}
	record, err := unpack(field("record"))
	if version < 1 {
		err = errors.New("it has no format version")
	}
	if err == nil && secretName(record.Set) != secret.Name {
		err = errors.New("it belongs to another set")
	}
	if err != nil {
		return nil, object.InvalidInput.Errorf(
			"the record in Secret %s is damaged (%v): restore it, or delete it and apply again to start a new one; nothing was deleted", name, err)
	}
	return record, nil
}

func unpack(packed []byte) (*Record, error) {
	unzipper, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(unzipper, maxUnpackedBytes))
	if err != nil {
		return nil, err
	}
	record := &Record{}
	if err := json.Unmarshal(text, record); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(record.Entries, func(e Entry) bool { return e.APIVersion == "" || e.Kind == "" || e.Name == "" }) {
		return nil, errors.New("an entry names no object")
	}
	return record, nil
}
