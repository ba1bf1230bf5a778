package document

import (
	"io"
	"iter"
	"strings"
	"sync"
	"weak"

	"go.yaml.in/yaml/v3"

	"github.com/eksapply/eksapply/internal/kube/memory"
)

// A section is the text between two document boundaries. As in kubectl, each
// is parsed alone: a parser of the whole file would keep every anchored node.
type section struct {
	text       string
	linesAbove int
	mustBeJSON bool

	// parsed spares the failed items of one long List a parse each.
	mutex  sync.Mutex
	parsed weak.Pointer[[]Document]
}

// IsBoundary reports whether a line starts or ends a YAML document.
func IsBoundary(line string) bool {
	if !strings.HasPrefix(line, "---") && !strings.HasPrefix(line, "...") {
		return false
	}
	return len(line) == 3 || strings.ContainsRune(" \t\r\n", rune(line[3]))
}

func sections(text string, mustBeJSON bool) iter.Seq[*section] {
	return func(yield func(*section) bool) {
		var start, end, linesAbove, number int
		afterDirective := false
		for line := range strings.Lines(text) {
			// A directive, such as %YAML 1.1, belongs to the document below it.
			if IsBoundary(line) && !afterDirective && !mustBeJSON {
				if !yield(&section{text: text[start:end], linesAbove: linesAbove}) {
					return
				}
				start, linesAbove = end, number
				if rest := strings.TrimSpace(line[3:]); rest == "" || rest[0] == '#' {
					start, linesAbove = end+len(line), number+1
				}
			}
			if line[0] != '#' && line[0] != '\n' {
				afterDirective = line[0] == '%'
			}
			end, number = end+len(line), number+1
		}
		yield(&section{text: text[start:], linesAbove: linesAbove, mustBeJSON: mustBeJSON})
	}
}

func (s *section) documents() iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		roots, fault := s.parse()
		if fault != nil {
			fault.Line += s.linesAbove
			yield(Document{}, fault)
			return
		}
		bookmark := Bookmark{section: s}
		mark := func(document Document, err error) bool {
			document.bookmark = bookmark
			bookmark.position++
			return yield(document, err)
		}
		for _, root := range roots {
			shift(root, s.linesAbove)
			if !expand(Document{node: root}, 0, mark) {
				return
			}
		}
	}
}

// parse counts lines from the start of the section.
func (s *section) parse() ([]*yaml.Node, *Error) {
	content := strings.TrimLeft(s.text, " \t\n")
	if content == "" {
		return nil, nil
	}
	if fault := checkDensity(s.text); fault != nil {
		return nil, fault
	}
	source := &memory.Guard{Source: strings.NewReader(s.text)}
	roots, fault := s.parseFrom(source, s.mustBeJSON || content[0] == '{' || content[0] == '[')
	if source.Stopped {
		return nil, outOfMemory()
	}
	return roots, fault
}

func (s *section) parseFrom(source io.Reader, mayBeJSON bool) ([]*yaml.Node, *Error) {
	// JSON is nearly YAML, but its tabs and surrogate pairs are not.
	if mayBeJSON {
		fault := checkJSON(s.text)
		if fault == nil {
			return parseJSON(s.text, source)
		}
		if s.mustBeJSON {
			return nil, fault
		}
	}
	roots, err := parseYAML(source)
	if err != nil {
		return nil, syntaxError(s.text, err)
	}
	return roots, nil
}

func shift(node *yaml.Node, lines int) {
	node.Line += lines
	for _, below := range node.Content {
		shift(below, lines)
	}
}

// Bookmark finds a document again. It holds none of its nodes, which are large.
type Bookmark struct {
	section  *section
	position int
}

// Bookmark returns the document's place in its text.
func (d Document) Bookmark() Bookmark { return d.bookmark }

// Open parses the document again. That fails for the zero bookmark, and when the memory is full.
func (b Bookmark) Open() (_ Document, opens bool) {
	if b.section == nil {
		return Document{}, false
	}
	b.section.mutex.Lock()
	defer b.section.mutex.Unlock()
	documents := b.section.parsed.Value()
	if documents == nil {
		documents = new([]Document)
		for document, err := range b.section.documents() {
			if err != nil {
				break // it follows the bookmark, which was made from this same text, unless the memory is full
			}
			*documents = append(*documents, document)
		}
		b.section.parsed = weak.Make(documents)
	}
	if b.position >= len(*documents) {
		return Document{}, false
	}
	return (*documents)[b.position], true
}
