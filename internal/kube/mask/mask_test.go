package mask

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestMask(t *testing.T) {
	const address = "postgres://app:hunter2@db:5432/shop"
	for name, test := range map[string]struct{ secret, text, want string }{
		"whole":                 {"hunter2", "bad hunter2, hunter2", "bad ***, ***"},
		"too short to hide":     {"the", "the end", "the end"},
		"quoted":                {"a\"b\nc", `got "a\"b\nc"`, `got "***"`},
		"quoted twice":          {"a\"b<c", `got "{\"a\\\"b\\u003cc\"}"`, `got "{\"***\"}"`},
		"in YAML":               {"it's me", "got 'it''s me'", "got '***'"},
		"folded":                {"ab\r\n  cd\n", "got ab cd.", "got ***."},
		"in a URL":              {"p@ss/word", "https://u:p%40ss%2Fword@host", "https://u:***@host"},
		"base64":                {"hunter2", "got aHVudGVyMg==", "got ***"},
		"inside base64":         {"hunter2", base64.StdEncoding.EncodeToString([]byte("user:hunter2@db")), "dXNlcjp***QGRi"},
		"cut with dots":         {"hunter2", "got hunt...", "got ***..."},
		"cut with an ellipsis":  {address, "got postgres:…", "got ***…"},
		"cut without a sign":    {address, "got postgres://app:hun (cut)", "got *** (cut)"},
		"its end":               {address, "got ...ter2@db:5432/shop!", "got ...***!"},
		"a word that it shares": {address, "pod postgres-0 of shop", "pod postgres-0 of shop"},
		"half of a character":   {"0123456789abé", "0123456789abè!", "***!"},
		"long and repetitive":   {strings.Repeat("x", 1<<16), "got " + strings.Repeat("x", 1<<15), "got ***"},
	} {
		if got := New([]Secret{{test.secret, 12}}).Mask(test.text); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestSecretsThatOverlapAreBothHidden(t *testing.T) {
	if got := New([]Secret{{"abcdef", 12}, {"defghi", 12}}).Mask("(abcdefghi)"); got != "(***)" {
		t.Errorf("got %q", got)
	}
}

func TestEveryPieceIsHiddenToItsEnds(t *testing.T) {
	random, secret := rand.New(rand.NewPCG(1, 2)), ""
	for len(secret) < 100 {
		secret += fmt.Sprintf("%x", random.Uint64())
	}
	for _, piece := range []int{Shortest, 12, 20} {
		masker := New([]Secret{{secret, piece}})
		for from := range secret {
			for to := from + piece; to <= len(secret); to++ {
				if got := masker.Mask("(" + secret[from:to] + ")"); got != "(***)" {
					t.Fatalf("pieces of %d, from %d to %d: got %q", piece, from, to, got)
				}
			}
		}
	}
}
