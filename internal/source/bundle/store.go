package bundle

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file writes a plan as a revision holds it: gzip over lines of JSON, a storedHead and then a storedObject for each object.

// storedFormat changes only with a migration.
const storedFormat = 1

type storedHead struct {
	Format    int    `json:"format"`
	Objects   int    `json:"objects"`
	Namespace string `json:"namespace"`
	Overlay   string `json:"overlay,omitempty"`
	storedRules
	// Secrets are the secret replacements that the objects use, by their stand-ins.
	Secrets map[string]secretSource `json:"secrets,omitempty"`
	// Encoded are stand-ins for the base64 of a text that has further stand-ins.
	Encoded map[string]string `json:"encoded,omitempty"`
	// Charts are the archives of the bundle's own and vendored charts, by their digests, if there was room for them.
	Charts  map[string][]byte `json:"charts,omitempty"`
	Digests Digests           `json:"digests"`
}

// storedRules decide what a run does with the objects. The deletions that applier.yaml declares are not among
// them: they were made once, and a name may have come to mean something else since.
type storedRules struct {
	Adopt       bool         `json:"adopt,omitempty"`
	MaxPrune    *int         `json:"maxPrune,omitempty"`
	Restart     []object.Ref `json:"restart,omitempty"`
	Doubt       string       `json:"doubt,omitempty"`
	Hooks       []object.Ref `json:"hooks,omitempty"`
	BlankValues string       `json:"blankValues,omitempty"`
}

type storedObject struct {
	object.Ref
	Phase object.Phase `json:"phase"`
	File  string       `json:"file,omitempty"`
	Line  int          `json:"line,omitempty"`

	NamesNamespace bool `json:"namesNamespace,omitempty"`
	Autoscaled     bool `json:"autoscaled,omitempty"`
	Exported       bool `json:"exported,omitempty"`
	BoundByServer  bool `json:"boundByServer,omitempty"`
	LikeKubectl    bool `json:"likeKubectl,omitempty"`
	SkipValidation bool `json:"skipValidation,omitempty"`
	// Unfilled means that the line has stand-ins, and that Manifest is not normalized.
	Unfilled bool `json:"unfilled,omitempty"`

	Manifest json.RawMessage `json:"manifest,omitempty"`
	Nulls    [][]string      `json:"nulls,omitempty"`
	After    []object.ID     `json:"after,omitempty"`
	Release  *storedRelease  `json:"release,omitempty"`
}

type storedRelease struct {
	Annotations     marks.Annotations `json:"annotations,omitempty"`
	Chart           string            `json:"chart"`
	ChartDigest     string            `json:"chartDigest,omitempty"`
	Repository      string            `json:"repository,omitempty"`
	Version         string            `json:"version,omitempty"`
	LockedDigest    string            `json:"lockedDigest,omitempty"`
	IsVendored      bool              `json:"vendored,omitempty"`
	Username        string            `json:"username,omitempty"`
	Password        string            `json:"password,omitempty"`
	Values          json.RawMessage   `json:"values"`
	Patches         json.RawMessage   `json:"patches,omitempty"`
	CreateNamespace bool              `json:"createNamespace,omitempty"`
	Wait            bool              `json:"wait,omitempty"`
	Atomic          bool              `json:"atomic,omitempty"`
	SkipCRDs        bool              `json:"skipCrds,omitempty"`
	KeepsCRDs       bool              `json:"keepsCrds,omitempty"`
	Timeout         time.Duration     `json:"timeout,omitempty"`
}

func (o *Object) stored() storedObject {
	s := storedObject{
		Ref: o.Ref, Phase: o.Phase, File: o.File, Line: o.Line, After: o.after,
		NamesNamespace: o.NamesNamespace, Autoscaled: o.Autoscaled, Exported: o.Exported, BoundByServer: o.BoundByServer,
		LikeKubectl: o.LikeKubectl, SkipValidation: o.SkipValidation, Unfilled: o.HoldsSecretValue,
	}
	switch r := o.Release; {
	case r != nil:
		s.Release = &storedRelease{
			Chart: r.Chart, ChartDigest: r.ArchiveDigest, Repository: r.Repository, Version: r.Version, Patches: r.Patches,
			LockedDigest: r.LockedDigest, IsVendored: r.IsVendored,
			CreateNamespace: r.CreateNamespace, Wait: r.Wait, Atomic: r.Atomic, SkipCRDs: r.SkipCRDs, KeepsCRDs: r.KeepsCRDs, Timeout: r.Timeout,
		}
		u := unfilled{annotations: o.Annotations, username: r.Username, password: r.Password, values: r.Values}
		if s.Unfilled {
			u = *o.unfilled
		}
		s.Release.Annotations, s.Release.Username, s.Release.Password, s.Release.Values = u.annotations, u.username, u.password, u.values
	case s.Unfilled:
		s.Manifest = o.unfilled.manifest
	default:
		s.Manifest, s.Nulls = o.JSON, o.Nulls
	}
	return s
}

func (p *Plan) rules() storedRules {
	rules := storedRules{Adopt: p.Settings.Adopt, MaxPrune: p.Settings.MaxPrune, Restart: p.Settings.Restart, Doubt: p.Doubt(), BlankValues: p.blankValues}
	for _, o := range p.hooks {
		rules.Hooks = append(rules.Hooks, o.Ref)
	}
	return rules
}

// Digests tell plans apart by what they apply, and not by where it was written. They follow a secret's reference, never its value.
type Digests struct {
	Whole  string                  `json:"whole"`
	Phases map[object.Phase]string `json:"phases"`
}

// Digests returns those of the plan.
func (p *Plan) Digests() Digests {
	if p.digests != nil {
		return *p.digests
	}
	whole, phases := sha256.New(), map[object.Phase]hash.Hash{object.Base: sha256.New(), object.PostHelm: sha256.New()}
	steady := p.secrets.steadyNames()
	for _, o := range p.Objects {
		s := o.stored()
		manifest := s.Manifest // which the encoder would only parse again
		s.File, s.Line, s.Manifest = "", 0, nil
		rest, _ := json.Marshal(s) // it holds only strings and JSON
		if s.Unfilled {
			_, _ = steady.WriteString(phases[o.Phase], string(rest)+string(manifest))
		} else {
			phases[o.Phase].Write(rest)
			phases[o.Phase].Write(manifest)
		}
	}
	short := func(sum hash.Hash) string { return fmt.Sprintf("%x", sum.Sum(nil)[:8]) }
	digests := Digests{Phases: map[object.Phase]string{object.Base: short(phases[object.Base]), object.PostHelm: short(phases[object.PostHelm])}}
	_ = json.NewEncoder(whole).Encode([]any{digests.Phases, p.rules()})
	digests.Whole = short(whole)
	return digests
}

// steadyNames replaces each stand-in, which is random, by what it stands for.
func (s *secrets) steadyNames() *strings.Replacer {
	names := map[string]string{}
	for standIn, source := range s.sources {
		names[standIn] = fmt.Sprintf("\x00%q", source)
	}
	plain := longestFirst(names)
	for standIn, text := range s.encoded {
		names[standIn] = fmt.Sprintf("\x00%q", plain.Replace(text))
	}
	return longestFirst(names)
}

// ErrTooLarge means that a plan does not fit the room that Pack was given.
var ErrTooLarge = errors.New("the plan is too large")

// Pack returns the plan as a revision holds it. If that outgrows room, it leaves out the archives of the bundle's charts.
func (p *Plan) Pack(room int) ([]byte, error) {
	head := p.head()
	packed, err := p.packWith(head, room)
	if errors.Is(err, ErrTooLarge) && len(head.Charts) > 0 {
		head.Charts = nil
		return p.packWith(head, room)
	}
	return packed, err
}

// packWith stops as soon as the result outgrows room.
func (p *Plan) packWith(head storedHead, room int) ([]byte, error) {
	packed := &boundedBuffer{room: room}
	zipper := gzip.NewWriter(packed)
	if err := p.write(head, zipper); err != nil {
		return nil, err
	}
	err := zipper.Close()
	return packed.data.Bytes(), err
}

func (p *Plan) write(head storedHead, out io.Writer) error {
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	if err := lines.Encode(head); err != nil {
		return err
	}
	for _, o := range p.Objects {
		if err := lines.Encode(o.stored()); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) head() storedHead {
	head := storedHead{
		Format: storedFormat, Objects: len(p.Objects), Namespace: p.Namespace, Overlay: p.Overlay, storedRules: p.rules(), Digests: p.Digests(),
		Secrets: map[string]secretSource{}, Encoded: p.secrets.encoded, Charts: map[string][]byte{},
	}
	texts := slices.Collect(maps.Values(p.secrets.encoded))
	for _, o := range p.Objects {
		if o.Release != nil && o.Release.Archive != nil {
			head.Charts[cmp.Or(o.Release.ArchiveDigest, o.Release.LockedDigest)] = o.Release.Archive
		}
		if o.HoldsSecretValue {
			line, _ := json.Marshal(o.stored()) // it holds only strings and JSON
			texts = append(texts, string(line))
		}
	}
	for standIn, source := range p.secrets.sources {
		if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, standIn) }) {
			head.Secrets[standIn] = source
		}
	}
	return head
}

type boundedBuffer struct {
	data bytes.Buffer
	room int
}

func (b *boundedBuffer) Write(part []byte) (int, error) {
	if b.data.Len()+len(part) > b.room {
		return 0, ErrTooLarge
	}
	return b.data.Write(part)
}
