package diff

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v3"

	"github.com/eksapply/eksapply/internal/words"
)

// hunks returns the lines of a unified diff of two objects, without its file names.
func hunks(before, after string, full bool) []string {
	lines := unifiedLines(laidOut(before, full), laidOut(after, full))
	if full {
		return lines
	}
	return shortenLines(lines)
}

func unifiedLines(before, after string) []string {
	unified := udiff.Unified("", "", before, after)
	if unified == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(unified, "\n"), "\n")[2:]
}

// laidOut writes YAML again with one line for each line of a value. An encoder folds long text, and
// quotes a whole file for one trailing space, so that a small change would move all that follows it.
func laidOut(text string, full bool) string {
	var root yaml.Node
	if yaml.Unmarshal([]byte(text), &root) != nil || root.IsZero() {
		return text
	}
	blocks := map[string]string{}
	var visit func(*yaml.Node)
	visit = func(node *yaml.Node) {
		if node.Kind == yaml.ScalarNode && strings.Contains(node.Value, "\n") {
			standIn := rand.Text()
			block, endsLine := strings.CutSuffix(node.Value, "\n")
			blocks[standIn] = block
			if endsLine {
				standIn += "\n"
			}
			node.Value, node.Style = standIn, yaml.LiteralStyle
		}
		for _, child := range node.Content {
			visit(child)
		}
	}
	visit(&root)
	var encoded, out strings.Builder
	encoder := yaml.NewEncoder(&encoded)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if encoder.Encode(&root) != nil || encoder.Close() != nil {
		return text
	}
	for line := range strings.Lines(encoded.String()) {
		if block, is := blocks[strings.TrimSpace(line)]; is {
			if !full {
				block = pemBlock.ReplaceAllStringFunc(block, shortenPEM)
			}
			indent := line[:len(line)-len(strings.TrimLeft(line, " "))]
			line = indent + strings.ReplaceAll(block, "\n", "\n"+indent) + "\n"
		}
		out.WriteString(line)
	}
	return out.String()
}

var pemBlock = regexp.MustCompile(`-----BEGIN [A-Z0-9 ]+-----\r?\n(?:[ \t]*[A-Za-z0-9+/=]+\r?\n)+[ \t]*-----END [A-Z0-9 ]+-----`)

func shortenPEM(block string) string {
	first, _, _ := strings.Cut(block, "\n")
	return strings.TrimSpace(first) + "… " + fingerprint(block, words.Counted(strings.Count(block, "\n")+1, "line"))
}

// fingerprint stands for text that is left out, and changes when that does.
func fingerprint(text, size string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("(%s, sha256 %x)", size, sum[:6])
}

// shortenLines cuts the long lines of a diff. One that takes another's place keeps the part where they first differ.
func shortenLines(lines []string) []string {
	const longest, mostRivals = 200, 50
	isChanged := func(line string) bool { return line[0] == '-' || line[0] == '+' }
	short := slices.Clone(lines)
	for start := 0; start < len(lines); {
		end := start + 1
		for end < len(lines) && isChanged(lines[start]) && isChanged(lines[end]) {
			end++
		}
		long := map[byte][]int{}
		for i := start; i < end; i++ {
			if len([]rune(strings.TrimLeft(lines[i][1:], " "))) > longest {
				long[lines[i][0]] = append(long[lines[i][0]], i)
			}
		}
		for sign, own := range long {
			rivals := long[map[byte]byte{'-': '+', '+': '-'}[sign]]
			for n, i := range own {
				same := 0
				for _, rival := range rivals[min(max(0, n-mostRivals), len(rivals)):min(n+mostRivals, len(rivals))] {
					same = max(same, commonStart(lines[i][1:], lines[rival][1:]))
				}
				short[i] = lines[i][:1] + shortenLine(lines[i][1:], same)
			}
		}
		start = end
	}
	return short
}

// commonStart counts runes.
func commonStart(a, b string) (count int) {
	for i, r := range a {
		if !strings.HasPrefix(b[i:], string(r)) {
			break
		}
		count++
	}
	return count
}

// shortenLine keeps a line's key, the start of its value, and what is around one place in it.
func shortenLine(line string, place int) string {
	const longestKey, ofValue, before, after = 100, 20, 16, 32
	runes := []rune(line)
	text := strings.TrimLeft(line, " ")
	head := len(line) - len(text) + ofValue
	if key, _, found := strings.Cut(text, ": "); found && len(key) <= longestKey {
		head += len([]rune(key + ": "))
	}
	end := head
	if place >= head {
		end = min(place+after, len(runes))
	}
	shown := string(runes[:end])
	if place-before > head {
		shown = string(runes[:head]) + "…" + string(runes[place-before:end])
	}
	if end < len(runes) {
		shown += "…"
	}
	return shown + " " + fingerprint(text, words.Counted(len([]rune(text)), "character"))
}
