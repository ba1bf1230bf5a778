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
	"github.com/eksapply/eksapply/internal/kube/memory"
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

// storedRecord has each release's objects inside its entry. A function that knows
// no such objects, as after a stack's rollback of an upgrade, would prune them otherwise.
type storedRecord struct {
	*Record
	Entries []storedEntry `json:"entries"`
}

type storedEntry struct {
	Entry
	Objects []Entry `json:"objects,omitempty"`
	// Earlier is only read: it has the hashes of a stack's last two manifests, oldest first.
	Earlier []string `json:"earlier,omitempty"`
}

func nest(r *Record) storedRecord {
	members := map[object.ID][]Entry{}
	for _, member := range r.Members {
		members[member.Of.ID()] = append(members[member.Of.ID()], member)
	}
	nested := storedRecord{r, make([]storedEntry, len(r.Entries))}
	for i, entry := range r.Entries {
		nested.Entries[i] = storedEntry{Entry: entry, Objects: members[entry.ID()]}
	}
	return nested
}

func (s storedRecord) flat() *Record {
	for _, entry := range s.Entries {
		if entry.Manifest == "" && entry.UID != "" && len(entry.Earlier) > 0 { // a rollback could not go back to the older one
			entry.Unmet = entry.Earlier[0]
		}
		s.Record.Entries = append(s.Record.Entries, entry.Entry)
		for _, member := range entry.Objects {
			member.Of = entry.Ref
			s.Members = append(s.Members, member)
		}
	}
	return s.Record
}

// encode returns the data of the record's Secret. A key without a value is to be removed.
func (s *Stored) encode() (map[string][]byte, error) {
	packed, saved := pack(nest(s.Record)), s.saved.pack(s.listed())
	if len(packed)+len(saved) > maxStoredBytes {
		lean := s.clone()
		lean.Edit(func(e *Entry) { e.Manifest, e.ResourceVersion, e.LiveHash = "", "", "" })
		packed = pack(nest(lean))
	}
	if len(packed)+len(saved) > maxStoredBytes {
		return nil, object.InvalidInput.Errorf("the record of %d objects does not fit a Secret's 1 MiB: split the bundle into several sets", len(s.All()))
	}
	history := s.History.pack()
	if len(packed)+len(saved)+len(history) > maxStoredBytes {
		history = nil // it must never cost a deployment
	}
	return map[string][]byte{versionKey: []byte(strconv.Itoa(formatVersion)), recordKey: packed, savedKey: saved, historyKey: history}, nil
}

func pack(value any) []byte {
	text, _ := json.Marshal(value) // plain strings always encode
	return memory.Pack(text)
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
	nested := storedRecord{Record: &Record{}}
	err := unpack(valueOf(secret, recordKey), &nested)
	record := nested.flat()
	stored := &Stored{Record: record, secret: secret}
	err = cmp.Or(err, stored.saved.unpack(valueOf(secret, savedKey), record.listed()))
	if slices.ContainsFunc(record.All(), func(e Entry) bool { return e.APIVersion == "" || e.Kind == "" || e.Name == "" }) {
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
