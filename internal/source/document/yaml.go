package document

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func parseYAML(source io.Reader) (roots []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(source)
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content[0])
	}
}

var (
	yamlComplaint = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	tabIndent     = regexp.MustCompile(`^ *(- *)?\t`)
)

func syntaxError(text string, err error) *Error {
	parts := yamlComplaint.FindStringSubmatch(err.Error())
	named, _ := strconv.Atoi(parts[1])
	line, content := faultyLine(text, err, max(named, 1))
	// Such a line reads as one word, so the parser may stumble only on the next that is not blank.
	beforeGlue, afterGlue, glued := strings.Cut(text, ":\u00a0")
	gluedLine := 1 + strings.Count(beforeGlue, "\n")
	_, below, _ := strings.Cut(afterGlue, "\n")
	nextLine := gluedLine + 1 + strings.Count(below, "\n") - strings.Count(strings.TrimLeft(below, " \n"), "\n")
	switch complaint := parts[2]; {
	case strings.Contains(complaint, "exceeded max depth"):
		return tooDeep(line)
	case strings.Contains(complaint, "unknown anchor"): // the complaint repeats what may be a password
		return errorAt(line, "an alias names no anchor of its document: put quotes around a value that starts with *")
	case tabIndent.MatchString(content), strings.Contains(complaint, "tab character"):
		return errorAt(line, "a tab is used as indentation: YAML takes only spaces there")
	case strings.HasPrefix(content, "```"):
		return errorAt(line, "a Markdown fence was copied along: remove the lines that start with ```")
	case glued && (line == gluedLine || line == nextLine):
		return errorAt(gluedLine, "a no-break space, as text copied from a web page has, follows a colon: YAML takes only a plain space there")
	case strings.Contains(complaint, "cannot start any token"):
		return errorAt(line, "invalid YAML: %s: put quotes around a value that starts with @, %% or `", complaint)
	case strings.Contains(complaint, "expected key"), strings.Contains(complaint, "expected '-'"):
		return errorAt(line, "invalid YAML: %s: check the indentation and the quotes", complaint)
	case strings.Contains(complaint, "mapping values are not allowed"):
		return errorAt(line, `invalid YAML: %s: check the indentation, and put quotes around a value that holds ": "`, complaint)
	default:
		return errorAt(line, "invalid YAML: %s", complaint)
	}
}

// faultyLine returns the first line by which the text fails with err. The parser
// names only the start of the enclosing block, which may be far above, or no line.
func faultyLine(text string, err error, named int) (number int, content string) {
	const maxSearchedBytes = 512 << 10 // the search parses the text up to twenty times
	if len(text) > maxSearchedBytes {
		return named, ""
	}
	lines := slices.Collect(strings.Lines(text))
	last := sort.Search(len(lines)-1, func(i int) bool {
		_, partErr := parseYAML(strings.NewReader(strings.Join(lines[:i+1], "")))
		return partErr != nil && partErr.Error() == err.Error()
	})
	return last + 1, lines[last]
}
