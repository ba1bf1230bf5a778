package chart

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// scanYAML cuts an index by its indentation: under "entries:" each chart's name
// has a line, and under that each entry starts with a dash.
func scanYAML(text io.Reader, chart string) (excerpt, error) {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxParsedBytes)
	cutter, inEntries := cutter{chart: chart}, false
	for lines.Scan() {
		line := lines.Bytes()
		content := bytes.TrimLeft(line, " ")
		switch indent := len(line) - len(content); {
		case len(content) == 0 || content[0] == '#' && indent <= cutter.dashIndent:
		case indent == 0:
			inEntries = string(bytes.TrimSpace(content)) == "entries:"
		case inEntries:
			if err := cutter.take(line, indent); err != nil {
				return excerpt{}, err
			}
		}
	}
	switch {
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		return excerpt{}, errPartTooLarge
	case lines.Err() != nil:
		return excerpt{}, lines.Err()
	case len(cutter.names) == 0:
		return excerpt{}, errNoEntries
	}
	err := cutter.decodeEntry()
	return cutter.excerpt, err
}

// A cutter collects an excerpt from the lines under "entries:".
type cutter struct {
	excerpt
	chart                  string
	nameIndent, dashIndent int
	inChart                bool
	// entry holds the lines of the chart's current entry.
	entry []byte
}

func (c *cutter) take(line []byte, indent int) (err error) {
	content := line[indent:]
	isDash := bytes.HasPrefix(content, []byte("- ")) || string(content) == "-"
	switch {
	case c.isTooLong():
		return errTooMany
	case len(c.entry) > maxParsedBytes:
		return errPartTooLarge
	case c.nameIndent == 0 || indent == c.nameIndent && !isDash:
		c.nameIndent, c.dashIndent = indent, 0
		return errors.Join(c.decodeEntry(), c.decodeName(content))
	case !c.inChart:
		return nil
	case isDash && (c.dashIndent == 0 || indent == c.dashIndent):
		c.dashIndent, err = indent, c.decodeEntry()
	}
	c.entry = append(append(c.entry, line...), '\n')
	return err
}

func (c *cutter) decodeName(line []byte) error {
	var named map[string][]entry
	err := yaml.Unmarshal(line, &named)
	c.names = slices.AppendSeq(c.names, maps.Keys(named))
	c.entries = append(c.entries, named[c.chart]...)
	_, c.inChart = named[c.chart]
	return err
}

func (c *cutter) decodeEntry() error {
	var entries []entry
	err := yaml.Unmarshal(c.entry, &entries)
	c.entries, c.entry = append(c.entries, entries...), c.entry[:0]
	return err
}

// scanJSON reads what `helm repo index --json` writes.
func scanJSON(text io.Reader, chart string) (found excerpt, err error) {
	allowed := &io.LimitedReader{R: text, N: maxParsedBytes}
	decoder := json.NewDecoder(allowed)
	// each calls read for every item of the object or list that comes next.
	each := func(read func(key string) error) error {
		opening, err := decoder.Token()
		if opening == nil {
			return err
		}
		for err == nil && decoder.More() {
			var key json.Token
			allowed.N = maxParsedBytes
			if opening == json.Delim('{') {
				key, _ = decoder.Token() // a fault stays, and read meets it
			}
			name, _ := key.(string)
			err = read(name)
			if found.isTooLong() {
				err = errTooMany
			}
		}
		if err == nil {
			_, err = decoder.Token()
		}
		return err
	}
	skip := func(string) error { return decoder.Decode(&json.RawMessage{}) }
	err = each(func(key string) error {
		if key != "entries" {
			return skip(key)
		}
		return each(func(name string) error {
			found.names = append(found.names, name)
			if name != chart {
				return each(skip)
			}
			return each(func(string) error {
				found.entries = append(found.entries, entry{})
				return decoder.Decode(&found.entries[len(found.entries)-1])
			})
		})
	})
	switch {
	case err != nil && allowed.N <= 0:
		err = errPartTooLarge
	case err == nil && len(found.names) == 0:
		err = errNoEntries
	}
	return found, err
}
