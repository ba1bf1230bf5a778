package unknown_test

import (
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/source/unknown"
)

var values = unknown.Values{}

// spelt has stand-ins for <A> and <B>.
var spelt = strings.NewReplacer("<A>", values.StandIn("a", "A"), "<B>", values.StandIn("b", "B")).Replace

func parsed(t *testing.T, text string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(spelt(text)), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestFillHidesNoChangeAndMakesNone(t *testing.T) {
	encoded := func(text string) string { return `"` + base64.StdEncoding.EncodeToString([]byte(spelt(text))) + `"` }
	for name, c := range map[string]struct{ planned, live, want string }{
		"a whole value of any type":     {`{"a":"<A>","b":"<B>"}`, `{"a":80,"b":"two words"}`, `{"a":80,"b":"two words"}`},
		"a new field":                   {`{"a":"<A>"}`, `{}`, `{"a":"<A>"}`},
		"a word beside a change":        {`"to <A>/new now"`, `"to x/old then"`, `"to <A>/new now"`},
		"a change beside a word":        {`"to <A>/q now"`, `"to x/q then"`, `"to x/q now"`},
		"a flag that has gone":          {`"--url=<A>"`, `"--url=x --debug"`, `"--url=x"`},
		"an item that has gone":         {`"<A>,<B>"`, `"x,y,z"`, `"<A>,<B>"`},
		"a role that has gone":          {`"[{'arn':'<A>','in':'nodes'}]"`, `"[{'arn':'x','in':'admins'},{'arn':'y','in':'nodes'}]"`, `"[{'arn':'y','in':'nodes'}]"`},
		"a role that has come":          {`"arn: <A>\nin: nodes\narn: <B>\nin: admins"`, `"arn: x\nin: nodes"`, `"arn: x\nin: nodes\narn: <B>\nin: admins"`},
		"the first role":                {`"[{'arn':'<A>'}]"`, `"[]"`, `"[{'arn':'<A>'}]"`},
		"an argument that has moved":    {`["-v","--url=<A>"]`, `["--url=x"]`, `["-v","--url=x"]`},
		"a whole argument that is new":  {`["<A>","-v"]`, `["-v"]`, `["<A>","-v"]`},
		"two whole arguments":           {`["-v","<A>","<B>"]`, `["x","y"]`, `["-v","x","y"]`},
		"a variable that has moved":     {`[{"name":"new"},{"name":"URL","value":"<A>"}]`, `[{"name":"URL","value":"x"}]`, `[{"name":"new"},{"name":"URL","value":"x"}]`},
		"an item named by it":           {`[{"name":"<A>"}]`, `[{"name":"x"}]`, `[{"name":"x"}]`},
		"a key":                         {`{"of/<A>":"1","b":"2"}`, `{"of/x":"0","b":"2"}`, `{"of/x":"1","b":"2"}`},
		"a Secret's data":               {encoded("url: <A>\nnew"), encoded("url: x\nold"), encoded("url: x\nnew")},
		"data in a list":                {"[" + encoded("a <A>") + "]", "[" + encoded("a x") + "]", "[" + encoded("a x") + "]"},
		"what has no stand-in, however": {`{"a":"x","b":[1,null]}`, `{"a":"y","b":[2]}`, `{"a":"x","b":[1,null]}`},
	} {
		if diff := cmp.Diff(parsed(t, c.want), new(unknown.Filler).Fill(parsed(t, c.planned), parsed(t, c.live))); diff != "" {
			t.Errorf("%s: -want +got:\n%s", name, diff)
		}
	}
}

func TestATextThatWasDeployedIsFilledToItself(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"<A>", "<B>", "a", "arn:1", " ", "\n", `"`, "=", ",", "/"}
	for range 2000 {
		var text strings.Builder
		for range random.IntN(30) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		live := strings.NewReplacer("<A>", "arn:1", "<B>", "https://b/c").Replace(text.String())
		if got := new(unknown.Filler).Fill(spelt(text.String()), live); got != live {
			t.Fatalf("%q is filled to %q, and not to %q", &text, got, live)
		}
	}
}

func TestQuoteInLeavesStringsAlone(t *testing.T) {
	if got, want := unknown.QuoteIn(spelt(`{"a":<A>,"b":"\" <B>\\","c":[<B>]}`)), spelt(`{"a":"<A>","b":"\" <B>\\","c":["<B>"]}`); got != want {
		t.Errorf("want %s, got %s", want, got)
	}
}
