package run

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

const roleAnnotation = "eks.amazonaws.com/role-arn"

// checkCredentials warns of planned workloads that could not assume their IAM
// role. It reads the live objects, since webhooks and other tools change them.
func (r *Run) checkCredentials(ctx context.Context) {
	if r.DryRun {
		return
	}
	var deployments, accounts []kube.Address
	accountOf := map[kube.Address]string{}
	for _, d := range r.Plan.Settings.Credentials.Deployments {
		if at := kube.Deployments.At(d.Namespace, d.Name); r.stepOf[at.Ref().ID()] != nil {
			deployments, accountOf[at] = append(deployments, at), d.ServiceAccount
			accounts = append(accounts, kube.Accounts.At(d.Namespace, d.ServiceAccount))
		}
	}
	for _, a := range r.Plan.Settings.Credentials.ServiceAccounts {
		if at := kube.Accounts.At(a.Namespace, a.Name); r.stepOf[at.Ref().ID()] != nil && !slices.Contains(accounts, at) {
			accounts = append(accounts, at)
		}
	}
	addresses := slices.Concat(deployments, accounts)
	for i, reading := range r.Client.Read(ctx, addresses, func(schema.GroupKind) bool { return true }) {
		at := addresses[i]
		var gaps []string
		switch {
		case reading.Err != nil:
			gaps = []string{fmt.Sprintf("the %s cannot be read (%v)", at.Kind.Kind, reading.Err)}
		case reading.Live == nil:
			gaps = []string{at.Kind.Kind + " not found"}
		case at.Resource == kube.Deployments:
			spec, _ := workload.PodSpec(reading.Live.Object()) // the server validated it
			gaps = credentialGaps(spec, accountOf[at])
		case reading.Live.Annotations[roleAnnotation] == "":
			gaps = []string{"the account has no " + roleAnnotation + " annotation"}
		}
		for _, gap := range gaps {
			r.report.CredentialWarnings = append(r.report.CredentialWarnings, r.Client.Mask(at.Namespace+"/"+at.Name+": "+gap))
		}
	}
}

func credentialGaps(spec *corev1.PodSpec, account string) (gaps []string) {
	if spec == nil || len(spec.Containers) == 0 {
		return nil
	}
	if spec.ServiceAccountName != account {
		gaps = append(gaps, fmt.Sprintf("it runs as ServiceAccount %q and not as %q", spec.ServiceAccountName, account))
	}
	if !slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool {
		return volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, func(source corev1.VolumeProjection) bool {
			return source.ServiceAccountToken != nil && source.ServiceAccountToken.Audience == "sts.amazonaws.com"
		})
	}) {
		gaps = append(gaps, "no volume projects a token for sts.amazonaws.com")
	}
	for _, name := range []string{"AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"} {
		if !slices.ContainsFunc(spec.Containers[0].Env, func(variable corev1.EnvVar) bool { return variable.Name == name }) {
			gaps = append(gaps, "its first container does not set "+name)
		}
	}
	return gaps
}
