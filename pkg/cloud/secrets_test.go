package cloud

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestSecrets(t *testing.T) {
	account, standIn := setUp(t)
	const arn, awkward = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:far-AbCdEf", "\"a\"\n---\n{b} é "
	standIn.SetSecret(arn, awkward)
	standIn.SetSecret("db", `{"password": "a\n\"b", "port": 5432, "id": 12345678901234567890, "a#b": ""}`)
	standIn.SetParameter("/shop/key", awkward)
	got, _, err := account.Secrets(t.Context(), map[string]string{
		"whole": "secretsmanager:" + arn, "parameter": "ssm:/shop/key",
		"text": "secretsmanager:db#password", "number": "secretsmanager:db#port", "long": "secretsmanager:db#id", "empty": "secretsmanager:db#a#b",
	})
	check(t, err)
	want := map[string]string{"whole": awkward, "parameter": awkward, "text": "a\n\"b", "number": "5432", "long": "12345678901234567890", "empty": ""}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if calls := standIn.Calls(testbed.SecretsManager); calls != 2 {
		t.Errorf("two secrets took %d calls", calls)
	}
}

func TestBadSecretReferences(t *testing.T) {
	account, standIn := setUp(t)
	standIn.SetSecret("plain", hidden)
	standIn.SetSecret("db", `{"password": "`+hidden+`"}`)
	for reference, part := range map[string]string{
		hidden:                   `"{{A}}" must be secretsmanager:ID`,
		"vault:" + hidden:        `"{{A}}" must be`,
		"ssm:":                   `"{{A}}" must be`,
		"ssm:a#b":                `"{{A}}" must be`,
		"ssm:missing":            "missing: ParameterNotFound",
		"secretsmanager:missing": "missing: ResourceNotFoundException",
		"secretsmanager:plain#a": "not a JSON object",
		"secretsmanager:db#user": `has no key "user"`,
	} {
		_, _, err := account.Secrets(t.Context(), map[string]string{"{{A}}": reference})
		wantError(t, err, object.InvalidInput, part)
	}
}

func TestPutParameterOverwrites(t *testing.T) {
	account, standIn := setUp(t)
	check(t, account.PutParameter(t.Context(), "/shop/status", "old"))
	check(t, account.PutParameter(t.Context(), "/shop/status", "new"))
	if got := standIn.Parameter("/shop/status"); got != "new" {
		t.Errorf("got %q", got)
	}
}
