package unknown

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/unread"
	"github.com/eksapply/eksapply/pkg/object"
)

// Assumption is a plan in which no unknown value counts as a change.
type Assumption struct {
	Plan *bundle.Plan
	// Unnamed are the objects that it holds back, since their names or charts are unknown.
	Unnamed   []object.Ref
	Unchecked []string
}

// Assume changes a plan. earlier are the objects that its set has, and before is that of a Filler.
func (v Values) Assume(ctx context.Context, client *kube.Client, plan *bundle.Plan, earlier []object.Ref, before string) Assumption {
	a, filler := v.withoutUnnamed(plan, earlier), Filler{Before: before}
	var holders []string
	for _, o := range a.Plan.Objects {
		if !Holds(o) {
			continue
		}
		content := &o.JSON
		if o.Release != nil {
			content = &o.Release.Values
		}
		var planned map[string]any
		_ = utiljson.Unmarshal(*content, &planned) // planning wrote it
		live, _ := unread.LiveContent(ctx, client, o)
		length := len(filler.Assumed)
		if filled := filler.Fill(planned, live); len(filler.Assumed) > length {
			*content, _ = json.Marshal(filled)
			holders = append(holders, o.String())
		}
	}
	if len(holders) > 0 {
		a.Unchecked = append(a.Unchecked, v.Doubt("the fields of "+object.FirstFew(holders), filler.Assumed))
	}
	return a
}

// Doubt says that something is not compared, for the stand-ins of a text.
func (v Values) Doubt(what, text string) string {
	return fmt.Sprintf("%s with unknown values: only CloudFormation knows %s", what, object.FirstFew(v.Names(text)))
}

// Holds reports an object that still has a stand-in.
func Holds(o *bundle.Object) bool { return textIn(o) != "" }

// textIn returns the stand-ins of an object.
func textIn(o *bundle.Object) string {
	text := string(o.JSON)
	if o.Release != nil {
		text = string(o.Release.Values)
	} else if o.GroupKind() == kinds.Secret {
		mask.EachScalar(o.Body().Object["data"], func(scalar any) {
			plain, _ := base64.StdEncoding.DecodeString(fmt.Sprint(scalar)) // planning has checked it
			text += string(plain)
		})
	}
	return strings.Join(standIn.FindAllString(text, -1), "")
}

var generatedName = regexp.MustCompile(`-[a-z0-9]{10}$`)

// withoutUnnamed holds back the objects whose names or charts are unknown, and the earlier ones that they may be.
func (v Values) withoutUnnamed(plan *bundle.Plan, earlier []object.Ref) (a Assumption) {
	var held []object.Ref
	for _, o := range plan.Objects {
		name := o.Name
		if kind := o.GroupKind(); plan.Overlay != "" && (kind == kinds.ConfigMap || kind == kinds.Secret) && Holds(o) && generatedName.MatchString(name) {
			// Kustomize has named it after its content, and put that name wherever it is used.
			name = generatedName.ReplaceAllLiteralString(name, "-"+standIn.FindString(textIn(o)))
			for _, user := range plan.Objects {
				user.JSON = bytes.ReplaceAll(user.JSON, []byte(`"`+o.Name+`"`), []byte(`"`+name+`"`))
			}
		}
		identity := o.Namespace + " " + name
		if o.Release != nil {
			identity += o.Release.Repository + o.Release.Version + o.Release.Username + o.Release.Password + o.Release.Login.String()
			if !strings.HasPrefix(o.Release.Chart, "s3://") { // an asset is found whatever its bucket
				identity += o.Release.Chart
			}
		}
		if !In(identity) {
			continue
		}
		unnamed := o.Ref
		unnamed.Name = name
		a.Unnamed, a.Unchecked = append(a.Unnamed, unnamed), append(a.Unchecked, v.Doubt(o.String()+", named", identity))
		held = append(append(held, o.Ref), slices.DeleteFunc(slices.Clone(earlier), func(ref object.Ref) bool {
			return plan.Find(ref.ID()) != nil || !MayBe(unnamed.ID(), ref.ID())
		})...)
	}
	if a.Plan = plan; len(held) > 0 {
		a.Plan = plan.Holding(held)
	}
	return a
}
