package mask

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Quotings returns a value as it is, and as it stands inside a string of Go and of JSON.
func Quotings(value string) []string {
	inJSON, _ := json.Marshal(value) // a string always encodes
	return []string{value, inside(strconv.Quote(value)), inside(string(inJSON))}
}

func inside(quoted string) string { return quoted[1 : len(quoted)-1] }

func spellings(value string) []string {
	if len(value) < Shortest {
		return nil
	}
	all := []string{
		inside(strconv.QuoteToASCII(value)),
		strings.ReplaceAll(value, "'", "''"), // in YAML and SQL
		strings.Join(strings.Fields(value), " "),
		strings.Map(asSpace, value),
		url.QueryEscape(value),
		url.PathEscape(value),
	}
	// A webhook quotes a value, and the API server quotes the webhook.
	for _, once := range Quotings(value) {
		all = append(all, Quotings(once)...)
	}
	all = append(all, inBase64(value)...)
	slices.Sort(all)
	return slices.Compact(all)
}

func asSpace(r rune) rune {
	if unicode.IsSpace(r) {
		return ' '
	}
	return r
}

// inBase64 returns a value encoded alone and, as in user:password, at each offset in a longer text.
func inBase64(value string) []string {
	all := []string{base64.StdEncoding.EncodeToString([]byte(value))}
	for offset := range 3 {
		encoded := base64.StdEncoding.EncodeToString(append(make([]byte, offset), value...))
		// A character holds six bits, so those at each end depend on the neighbours.
		all = append(all, encoded[(8*offset+5)/6:8*(offset+len(value))/6])
	}
	return all
}
