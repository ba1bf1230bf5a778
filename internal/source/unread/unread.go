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
			messages = append(messages, fmt.Sprintf("the value of %s in %s, since %s", key, object.FirstFew(names), s[key]))
		}
	}
	return messages
}

// Assume returns the values that the cluster has where the plan has stand-ins. With them, only the other fields can differ.
func (s Secrets) Assume(ctx context.Context, client *kube.Client, plan *bundle.Plan) map[string]string {
	keys, values := map[string]string{}, map[string]string{}
	for key := range s {
		keys[StandIn(key)] = key
	}
	for _, o := range plan.Objects {
		if !o.HoldsSecretValue {
			continue
		}
		eachText(contentOf(o), liveContent(ctx, client, o), func(planned, live string) {
			for standIn, value := range match(planned, live) {
				if key, isOurs := keys[standIn]; isOurs && values[key] == "" {
					values[key] = value
				}
			}
		})
	}
	return values
}

func contentOf(o *bundle.Object) map[string]any {
	if o.Release != nil {
		return (&release.Record{Config: o.Release.Values}).Values()
	}
	return o.Body().Object
}

// Kustomize ends a generated name with a hash of the content, and so of the stand-in.
var hashedName = regexp.MustCompile(`^(.+-)[2456789bcdfghkmt]{10}$`)

// liveContent is nil for what cannot be read. The comparison says why.
func liveContent(ctx context.Context, client *kube.Client, o *bundle.Object) map[string]any {
	if o.Release != nil {
		if records, _ := release.Read(ctx, client, o.Ref)[0].InPlay(ctx, client); len(records) > 0 {
			return records[0].Values()
		}
		return nil
	}
	at, err := client.Locate(ctx, o.Ref)
	if err != nil {
		return nil
	}
	live, _ := client.Get(ctx, at)
	if stem := hashedName.FindStringSubmatch(o.Name); live == nil && stem != nil {
		others, _ := client.List(ctx, at.Collection(), kube.Query{MetadataOnly: true})
		others = slices.DeleteFunc(others, func(other *kube.Live) bool { return hashedName.ReplaceAllString(other.Name, "$1") != stem[1] })
		if len(others) > 0 {
			newest := slices.MaxFunc(others, func(a, b *kube.Live) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
			live, _ = client.Get(ctx, at.At(at.Namespace, newest.Name))
		}
	}
	if live == nil {
		return nil
	}
	return live.Object().Object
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
