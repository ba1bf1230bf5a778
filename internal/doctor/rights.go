package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/caller/rbac"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// checkRecordRights takes a nil plan for a set that may have any name, as those of a stack's resources do.
func (c *checkup) checkRecordRights(ctx context.Context, s *session, plan *applier.Plan) bool {
	settings := bundle.Settings{Name: c.Set.Name, RecordNamespace: c.Set.Namespace}
	if plan != nil {
		settings = plan.Parsed().Settings
	}
	namespace := inventory.Set{Namespace: settings.RecordNamespace}.Address().Namespace
	lacking, err := s.lacks(ctx, rbac.ForRecord(settings))
	if err == nil && len(lacking) > 0 {
		subject := "--user=" + quoted(s.user.Username)
		if group := s.group(); group != "" {
			subject = "--group=" + quoted(group)
		}
		err = object.ApplyFailed.Errorf("%s lacks %s; set recordNamespace to a namespace where it has these, or run "+
			"`kubectl -n %s create role eksapply-records --resource=secrets --verb=get,list,watch,create,patch,delete && "+
			"kubectl -n %[3]s create rolebinding eksapply-records --role=eksapply-records %s`", s.name(), strings.Join(lacking, "; "), quoted(namespace), subject)
	}
	if at := kube.Namespaces.At("", namespace); err == nil && (plan == nil || !plan.Parsed().Holds(at.Ref().ID())) {
		// As in a run, only who may look finds this out beforehand.
		if live, fault := s.GetMetadata(ctx, at); live == nil && fault == nil {
			err = object.InvalidInput.Errorf("the recordNamespace %s does not exist: run `kubectl create namespace %s`", namespace, quoted(namespace))
		}
	}
	detail := "Secrets in " + namespace
	if err != nil && plan != nil && settings.Name == "" {
		detail, err = "none are needed, since the bundle has no name; as a stack's resource it would have one, and fail: "+err.Error(), nil
	}
	return (err == nil || ctx.Err() == nil) && c.note(recordCheck, detail, err)
}

// checkBundleRights can fail without the charts or the record, which tell of further objects, but not pass.
func (c *checkup) checkBundleRights(ctx context.Context, s *session, plan *bundle.Plan, hasCharts, hasRecord bool) {
	s.Hide(plan.Masker())
	if !hasCharts { // which would be asked for again
		plan = plan.With(nil, nil)
		plan.Objects = slices.DeleteFunc(plan.Objects, func(o *bundle.Object) bool { return o.Release != nil && o.Release.Archive == nil })
	}
	needed, unknown := rbac.ForObjects(ctx, plan, &rendering.Source{Client: s.Client, Workers: helm.NewWorkers(s.Client, ""), Charts: c.charts})
	lacking, err := s.lacks(ctx, needed)
	switch {
	case len(lacking) > 0:
		remedy := "bind what `eksapply rbac` prints to a group, and put it into that with `aws eks update-access-entry --kubernetes-groups`, or in aws-auth"
		if group := s.group(); group != "" {
			remedy = fmt.Sprintf("run `eksapply rbac -f BUNDLE --group %s | kubectl apply -f -`", quoted(group))
		}
		err = object.ApplyFailed.Errorf("%s lacks %s; %s", s.name(), s.Mask(strings.Join(lacking, "; ")), remedy)
	case ctx.Err() != nil && (err != nil || unknown != nil), !hasCharts, !hasRecord:
		return
	case err == nil:
		err = unknown
	}
	c.note(bundleRightsCheck, "to apply, validate and prune it", err)
}

func (s *session) lacks(ctx context.Context, rights *rbac.Rights) ([]string, error) {
	rights.KeepEssential(ctx, s.Client)
	return rights.Lacking(ctx, s.Client)
}

// group returns one of the user's that is not everybody's. On EKS it outlasts the user's name, which has the session's in it.
func (s *session) group() string {
	for _, group := range s.user.Groups {
		if !strings.HasPrefix(group, "system:") {
			return group
		}
	}
	return ""
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quoted keeps text one word of a shell's command.
func quoted(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
