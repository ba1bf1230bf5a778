package rendering

import "testing"

func TestOnlyAWholeEncodedValueIsReplaced(t *testing.T) {
	for manifest, want := range map[string]string{
		"password: b2xk\nca: b2xk": "password: bmV3ZXI=\nca: bmV3ZXI=",
		`{a: "b2xk", b: 'b2xk'}`:   `{a: "bmV3ZXI=", b: 'bmV3ZXI='}`,
		"url: b2xkQGRi":            "url: b2xkQGRi",
		"url: ZGI6b2xk":            "url: ZGI6b2xk",
	} {
		if got := replaceEncoded(manifest, "b2xk", "bmV3ZXI="); got != want {
			t.Errorf("%q became %q", manifest, got)
		}
	}
}
