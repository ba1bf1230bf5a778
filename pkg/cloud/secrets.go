package cloud

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/eksapply/eksapply/pkg/object"
)

// Secrets resolves references of the forms secretsmanager:ID,
// secretsmanager:ID#KEY and ssm:NAME, and returns the values under the same
// keys. A secret is read once, so its keys come from one version. An ARN is
// read in its own region.
func (a *Account) Secrets(ctx context.Context, references map[string]string) (map[string]string, error) {
	values, fetched := map[string]string{}, map[string]string{}
	for _, token := range slices.Sorted(maps.Keys(references)) {
		source, key, hasKey := strings.Cut(references[token], "#")
		store, id, _ := strings.Cut(source, ":")
		if id == "" || store != "secretsmanager" && (store != "ssm" || hasKey) {
			// What stands there may be the secret itself, so it is not repeated.
			return nil, object.InvalidInput.Errorf("the secret replacement %q must be secretsmanager:ID, secretsmanager:ID#KEY or ssm:NAME", token)
		}
		value, known := fetched[source]
		var err error
		if !known {
			if value, err = a.readSecret(ctx, store, id); err != nil {
				return nil, err
			}
			fetched[source] = value
		}
		if hasKey {
			if value, err = pick(value, id, key); err != nil {
				return nil, err
			}
		}
		values[token] = value
	}
	return values, nil
}

func (a *Account) readSecret(ctx context.Context, store, id string) (string, error) {
	parsed, _ := arn.Parse(id) // a plain name has no region
	regional := a.configFor(parsed.Region)
	if store == "ssm" {
		answer, err := ssm.NewFromConfig(regional).GetParameter(ctx, &ssm.GetParameterInput{Name: &id, WithDecryption: aws.Bool(true)})
		if err != nil {
			return "", describe(err, "ssm:GetParameter", id)
		}
		return aws.ToString(answer.Parameter.Value), nil
	}
	answer, err := secretsmanager.NewFromConfig(regional).GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &id})
	if err != nil {
		return "", describe(err, "secretsmanager:GetSecretValue", id)
	}
	return aws.ToString(answer.SecretString) + string(answer.SecretBinary), nil
}

// pick returns one key of a JSON secret. A value that is no string is taken as it is spelt.
func pick(secret, id, key string) (string, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(secret), &fields) != nil {
		return "", object.InvalidInput.Errorf("the secret %s is not a JSON object, so it has no key %q", id, key)
	}
	raw, found := fields[key]
	if !found {
		return "", object.InvalidInput.Errorf("the secret %s has no key %q", id, key)
	}
	value := string(raw)
	_ = json.Unmarshal(raw, &value) // leaves a number as it is
	return value, nil
}
