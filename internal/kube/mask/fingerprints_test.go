package mask

import (
	"math/rand/v2"
	"testing"
	"unicode"
)

func TestADecoyHasASecretsShapeAndNoneOfItsText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	signs := []rune(`019afgzAFGZ*"- é`)
	for range 200 {
		secret := []rune{'a'}
		for range random.IntN(12) {
			secret = append(secret, signs[random.IntN(len(signs))])
		}
		decoy := []rune(Decoy(string(secret)))
		for i, c := range secret {
			if isText := unicode.IsLetter(c) || unicode.IsDigit(c); isText == (decoy[i] == c) || unicode.IsDigit(c) != unicode.IsDigit(decoy[i]) || unicode.IsUpper(c) != unicode.IsUpper(decoy[i]) {
				t.Fatalf("the decoy of %q is %q", string(secret), string(decoy))
			}
		}
	}
	if Decoy("*-*") == "*-*" {
		t.Error("a secret of signs alone is its own decoy")
	}
}

func TestWhatDiffersFromItsDecoyDependsOnASecret(t *testing.T) {
	object := func(name, password string, port int, key string) map[string]any {
		return map[string]any{"kind": "A", "name": name, "user": "admin", "password": password, "args": []any{"-v", port}, "users": map[string]any{key: true}}
	}
	secrets := Differing([]map[string]any{object("a", "one", 1, "k1"), object("b", "admin", 1, "k1")}, []map[string]any{object("b", "x", 2, "k2"), object("a", "y", 2, "k2")})
	for scalar, want := range map[any]bool{"one": true, "admin": true, 1: true, "k1": true, "a": false, "-v": false, "password": false} {
		if secrets.Has(scalar) != want {
			t.Errorf("%v depends on a secret: %t", scalar, !want)
		}
	}
}
