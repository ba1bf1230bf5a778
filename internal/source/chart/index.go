package chart

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	maxIndexBytes = 256 << 20
	// maxParsedBytes is how much is decoded at once. Decoded YAML takes some twenty times its size.
	maxParsedBytes = 4 << 20
	// maxListed bounds the charts of an index, and the versions of a chart.
	maxListed = 100_000
)

var (
	errNoEntries    = errors.New("it has no entries; check the repository's address")
	errPartTooLarge = fmt.Errorf("a part of it is larger than the limit of %d MiB; write it with `helm repo index`", maxParsedBytes>>20)
	errTooMany      = fmt.Errorf("it has more than the limit of %d charts, or versions of one", maxListed)
)

// An index is a repository's index.yaml, kept on disk: it can be larger than the function's memory allows.
type index struct{ file *os.File }

func (x *index) close() {
	_ = x.file.Close()
	_ = os.Remove(x.file.Name()) // Windows removes no open file
}

// An entry is one version of a chart.
type entry struct {
	Version string   `json:"version" yaml:"version"`
	Digest  string   `json:"digest"  yaml:"digest"`
	URLs    []string `json:"urls"    yaml:"urls"`
}

// An excerpt is the names of an index's charts, and the entries of one.
type excerpt struct {
	names   []string
	entries []entry
}

func (e *excerpt) isTooLong() bool { return max(len(e.names), len(e.entries)) > maxListed }

// search decodes only the entries of one chart, and one at a time. That takes
// a layout such as Helm writes. An index in any other is decoded whole, if it is small.
func (x *index) search(chart string) (excerpt, error) {
	scan := scanYAML
	if start, _ := x.open().Peek(1); string(start) == "{" {
		scan = scanJSON
	}
	found, err := scan(x.open(), chart)
	if err == nil {
		return found, nil
	}
	text, readErr := io.ReadAll(io.LimitReader(x.open(), maxParsedBytes+1))
	if readErr != nil || len(text) > maxParsedBytes {
		return excerpt{}, errors.Join(err, readErr)
	}
	return decodeWhole(text, chart)
}

func (x *index) open() *bufio.Reader {
	text := bufio.NewReader(io.NewSectionReader(x.file, 0, maxIndexBytes))
	if first, _, err := text.ReadRune(); err == nil && first != '\uFEFF' {
		_ = text.UnreadRune()
	}
	return text
}

func decodeWhole(text []byte, chart string) (excerpt, error) {
	var whole struct{ Entries map[string][]entry }
	// The parser's words would quote whatever page the server sent.
	if yaml.Unmarshal(text, &whole) != nil {
		return excerpt{}, errors.New("it is not YAML of that form; check the repository's address")
	}
	if whole.Entries == nil {
		return excerpt{}, errNoEntries
	}
	return excerpt{slices.Sorted(maps.Keys(whole.Entries)), whole.Entries[chart]}, nil
}
