package cloud

import (
	"cmp"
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
// read in its own region. pinned has each reference with an ARN for its name,
// so that it means the same in any account and region. If some may not be read,
// the others come with an [object.UnreadSecrets].
func (a *Account) Secrets(ctx context.Context, references map[string]string) (values, pinned map[string]string, _ error) {
	values, pinned = map[string]string{}, map[string]string{}
	fetched, unread := map[string]secret{}, object.UnreadSecrets{}
	var silence error
	for _, token := range slices.Sorted(maps.Keys(references)) {
		source, key, hasKey := strings.Cut(references[token], "#")
		store, id, _ := strings.Cut(source, ":")
		if id == "" || store != "secretsmanager" && (store != "ssm" || hasKey) {
			// What stands there may be the secret itself, so it is not repeated.
			return nil, nil, object.InvalidInput.Errorf("the secret replacement %q must be secretsmanager:ID, secretsmanager:ID#KEY or ssm:NAME", token)
		}
		found, known := fetched[source]
		var err error
		if !known {
			if err = silence; err == nil {
				found, err = a.readSecret(ctx, store, id)
			}
			if class := object.ClassOf(err); class == object.InvalidInput {
				return nil, nil, err
			} else if class == object.Unavailable { // so that many secrets take no longer to fail than one
				silence = err
			}
			if err != nil {
				unread[token], pinned[token] = err, references[token]
				continue
			}
			fetched[source] = found
		}
		values[token], pinned[token] = found.value, store+":"+cmp.Or(found.arn, id)
		if hasKey {
			if values[token], err = pick(found.value, id, key); err != nil {
				return nil, nil, err
			}
			pinned[token] += "#" + key
		}
	}
	if len(unread) > 0 {
		return values, pinned, unread
	}
	return values, pinned, nil
}

type secret struct{ value, arn string }

func (a *Account) readSecret(ctx context.Context, store, id string) (secret, error) {
	parsed, _ := arn.Parse(id) // a plain name has no region
	regional := a.configFor(parsed.Region)
	if store == "ssm" {
		answer, err := ask(ctx, "ssm:GetParameter", id, func() (*ssm.GetParameterOutput, error) {
			return ssm.NewFromConfig(regional).GetParameter(ctx, &ssm.GetParameterInput{Name: &id, WithDecryption: aws.Bool(true)})
		})
		if err != nil {
			return secret{}, err
		}
		found := secret{aws.ToString(answer.Parameter.Value), aws.ToString(answer.Parameter.ARN)}
		if answer.Parameter.Selector != nil || strings.HasPrefix(id, "/aws/") { // a version, or one of AWS's own, is asked for by name
			found.arn = ""
		}
		return found, nil
	}
	answer, err := ask(ctx, "secretsmanager:GetSecretValue", id, func() (*secretsmanager.GetSecretValueOutput, error) {
		return secretsmanager.NewFromConfig(regional).GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &id})
	})
	if err != nil {
		return secret{}, err
	}
	return secret{aws.ToString(answer.SecretString) + string(answer.SecretBinary), aws.ToString(answer.ARN)}, nil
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
