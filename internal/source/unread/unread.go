// Package unread lets a plan be made, shown and compared without the values of some secret replacements. Such a plan must never be applied.
package unread

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// Secrets says, by its key, why a secret replacement has no value.
type Secrets map[string]string

// StandIn takes the place of a key's value. It is a plain word, and valid as base64.
func StandIn(key string) string { return fmt.Sprintf("unread%.9x", sha256.Sum256([]byte(key))) }

var anyStandIn = regexp.MustCompile(`unread[0-9a-f]{18}`)

// Beside returns the known values, and stand-ins for the others.
func (s Secrets) Beside(known map[string]string) map[string]string {
	values := map[string]string{}
	for key := range s {
		values[key] = StandIn(key)
	}
	maps.Copy(values, known)
	return values
}

// StandIns is a source of secrets that reads none.
func StandIns(_ context.Context, references map[string]string) (map[string]string, error) {
	return Secrets(references).Beside(nil), nil
}

// Holders returns the objects that have a key's stand-in.
func Holders(plan *bundle.Plan, key string) (holders []object.Ref) {
	for _, o := range plan.Objects {
		holds := o.Release != nil && strings.Contains(o.Release.Username+o.Release.Password, StandIn(key))
		if o.HoldsSecretValue {
			eachText(contentOf(o), nil, func(text, _ string) { holds = holds || strings.Contains(text, StandIn(key)) })
		}
		if holds {
			holders = append(holders, o.Ref)
		}
	}
	return holders
}

// Messages say what a comparison has had to assume.
func (s Secrets) Messages(plan *bundle.Plan) (messages []string) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		var names []string
		for _, ref := range Holders(plan, key) {
			names = append(names, ref.String())
		}
		if len(names) > 0 {
			messages = append(messages, fmt.Sprintf("the fields with %s in %s, since %s", key, object.FirstFew(names), s[key]))
		}
	}
	return messages
}

// Assume returns the values that the cluster has where a plan that it runs has stand-ins. With them, only the rest can differ.
// Where objects disagree, it believes the most, and first those that nobody has edited.
func (s Secrets) Assume(ctx context.Context, client *kube.Client, plan *bundle.Plan) map[string]string {
	keys, values, votes := map[string]string{}, map[string]string{}, map[[2]string]int{}
	for key := range s {
		keys[StandIn(key)] = key
	}
	for _, o := range plan.Objects {
		if !o.HoldsSecretValue {
			continue
		}
		content, isEdited := LiveContent(ctx, client, o)
		eachText(contentOf(o), content, func(planned, live string) {
			for standIn, value := range match(planned, live) {
				key, isOurs := keys[standIn]
				if votes[[2]string{key, value}]++; !isEdited {
					votes[[2]string{key, value}] += len(plan.Objects)
				}
				if isOurs && votes[[2]string{key, value}] > votes[[2]string{key, values[key]}] {
					values[key] = value
				}
			}
		})
	}
	return values
}

// IsSameSecret reports whether a reference names the secret that a revision has by its ARN. Without either, it may.
func IsSameSecret(given, stored string) bool {
	if given == "" || stored == "" || given == stored {
		return true
	}
	parts := pinnedReference.FindStringSubmatch(stored)
	return parts != nil && strings.Replace(given, ":/", ":", 1) == parts[1]+parts[2]+parts[3]+parts[4]
}

var pinnedReference = regexp.MustCompile(`^(\w+:)arn:.*?:(?:parameter/(.+)|secret:(.+?)(?:-\w{6})?(#.*)?)$`)

func contentOf(o *bundle.Object) map[string]any {
	if o.Release != nil {
		return (&release.Record{Config: o.Release.Values}).Values()
	}
	return o.Body().Object
}

// LiveContent returns a live object, or a release's values. It is nil for what cannot be read. The comparison says why.
func LiveContent(ctx context.Context, client *kube.Client, o *bundle.Object) (_ map[string]any, isEdited bool) {
	if o.Release != nil {
		state := release.Read(ctx, client, o.Ref)[0]
		if revisions := state.InPlay(); len(revisions) > 0 {
			if latest, err := revisions[0].Read(ctx, client); err == nil {
				return latest.Values(), state.Latest().Digest() == ""
			}
		}
		return nil, false
	}
	var live *kube.Live
	if at, err := client.Locate(ctx, o.Ref); err == nil {
		live, _ = client.Get(ctx, at)
	}
	if live == nil {
		return nil, false
	}
	return live.Object().Object, live.HasHandEdits()
}

// eachText visits each planned text with the live one in its place, and also both decoded if they are base64.
func eachText(planned, live any, visit func(planned, live string)) {
	switch planned := planned.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(planned)) {
			eachText(planned[key], fields[key], visit)
		}
	case []any:
		items, _ := live.([]any)
		for i, item := range planned {
			eachText(item, mask.Counterpart(item, i, items), visit)
		}
	case string:
		text, _ := live.(string)
		visit(planned, text)
		if plain, err := base64.StdEncoding.DecodeString(planned); err == nil {
			livePlain, _ := base64.StdEncoding.DecodeString(text)
			visit(string(plain), string(livePlain))
		}
	}
}

// match returns what stands in live where planned has stand-ins. If the texts differ elsewhere too, it goes by a few bytes of the line on each side.
func match(planned, live string) map[string]string {
	const context = 8
	standIns, between := anyStandIn.FindAllString(planned, -1), anyStandIn.Split(planned, -1)
	values := map[string]string{}
	if len(standIns) == 0 || live == "" {
		return values
	}
	quote := func(text string) string { return regexp.QuoteMeta(strings.ToValidUTF8(text, "")) }
	var whole []string
	for _, text := range between {
		whole = append(whole, quote(text))
	}
	all := regexp.MustCompile(`(?s)^` + strings.Join(whole, "(.+?)") + `$`).FindStringSubmatch(live)
	for i, standIn := range standIns {
		if all != nil {
			values[standIn] = all[i+1]
			continue
		}
		before := between[i][strings.LastIndex(between[i], "\n")+1:]
		after, _, _ := strings.Cut(between[i+1], "\n")
		start, end := quote(before[max(0, len(before)-context):]), quote(after[:min(len(after), context)])
		if len(before) < context && (i == 0 || before != between[i]) {
			start = "^" + start
		}
		if len(after) < context && (i == len(standIns)-1 || after != between[i+1]) {
			end += "$"
		}
		if near := regexp.MustCompile("(?m)" + start + "(.+?)" + end).FindStringSubmatch(live); near != nil {
			values[standIn] = near[1]
		}
	}
	return values
}
