package inventory

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	// formatVersion changes only with a migration; docs/record.md describes the format.
	formatVersion = 1

	maxStoredBytes   = 1<<20 - 1024 // a Secret holds 1 MiB
	maxUnpackedBytes = 32 << 20
)

// The keys of the record's Secret.
const versionKey, recordKey, savedKey, historyKey = "version", "record", "saved", "history"

// encode returns the data of the record's Secret. A key without a value is to be removed.
func (s *Stored) encode() (map[string][]byte, error) {
	packed, saved := pack(s.Record), s.saved.pack(s.Index())
	if len(packed)+len(saved) > maxStoredBytes {
		lean := *s.Record
		lean.Entries = slices.Clone(s.Entries)
		for i := range lean.Entries {
			lean.Entries[i].Manifest, lean.Entries[i].ResourceVersion, lean.Entries[i].LiveHash = "", "", ""
		}
		packed = pack(&lean)
	}
	if len(packed)+len(saved) > maxStoredBytes {
		return nil, object.InvalidInput.Errorf("the record of %d objects does not fit a Secret's 1 MiB: split the bundle into several sets", len(s.Entries))
	}
	history := s.History.pack()
	if len(packed)+len(saved)+len(history) > maxStoredBytes {
		history = nil // it must never cost a deployment
	}
	return map[string][]byte{versionKey: []byte(strconv.Itoa(formatVersion)), recordKey: packed, savedKey: saved, historyKey: history}, nil
}

func pack(value any) []byte {
	// None of these can fail on a buffer and plain strings.
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_ = json.NewEncoder(zipper).Encode(value)
	_ = zipper.Close()
	return packed.Bytes()
}

// open opens a record's Secret. What it cannot vouch for it refuses: a
// record misread as empty would orphan objects, or free those of another set.
func open(secret *kube.Live) (*Stored, error) {
	name := secret.Namespace + "/" + secret.Name
	version, _ := strconv.Atoi(string(valueOf(secret, versionKey)))
	if version > formatVersion {
		return nil, object.InvalidInput.Errorf(
			"the record in Secret %s has format %d, and this eksapply reads up to %d: upgrade eksapply; nothing was deleted", name, version, formatVersion)
	}
	record := &Record{}
	stored := &Stored{Record: record, secret: secret}
	err := cmp.Or(unpack(valueOf(secret, recordKey), record), stored.saved.unpack(valueOf(secret, savedKey), record.Index()))
	if slices.ContainsFunc(record.Entries, func(e Entry) bool { return e.APIVersion == "" || e.Kind == "" || e.Name == "" }) {
		err = errors.New("an entry names no object")
	}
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
	stored.Set = Set{Name: record.Set, Namespace: secret.Namespace}
	stored.openHistory(valueOf(secret, historyKey))
	return stored, nil
}

// mayList is false only if no string in the record is one of the names. That is much quicker than opening it.
func mayList(secret *kube.Live, names map[string]bool) bool {
	text, err := unzip(valueOf(secret, recordKey))
	if err != nil || bytes.IndexByte(text, '\\') >= 0 { // an escape could spell a name
		return true
	}
	for part := range bytes.SplitSeq(text, []byte(`"`)) {
		if names[string(part)] {
			return true
		}
	}
	return false
}

func valueOf(secret *kube.Live, key string) []byte {
	value, _ := base64.StdEncoding.DecodeString(secret.Text("data", key)) // the server stores only valid base64
	return value
}

func unzip(packed []byte) ([]byte, error) {
	unzipper, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(unzipper, maxUnpackedBytes))
}

func unpack(packed []byte, into any) error {
	text, err := unzip(packed)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
