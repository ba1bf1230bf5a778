package cloud

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/client-go/rest"
)

// Endpoint is a cluster as EKS has described it.
type Endpoint struct {
	// Config is the way in, with a token that renews itself.
	Config *rest.Config
	// AuthenticationMode is API, API_AND_CONFIG_MAP or CONFIG_MAP.
	AuthenticationMode string

	account *Account
	cluster Cluster
	network types.VpcConfigResponse
	// caller is asked of STS only when a message needs it. It stays empty if STS cannot be reached.
	caller string
	asking sync.Once
}

// guided lets the errors of a client that has only the Config say what the Endpoint knows.
type guided struct {
	http.RoundTripper
	*Endpoint
}

func (g guided) WrappedRoundTripper() http.RoundTripper { return g.RoundTripper }

// HasAccessEntries is false if only the ConfigMap aws-auth can let a role in.
func (e *Endpoint) HasAccessEntries() bool {
	return e.AuthenticationMode != string(types.AuthenticationModeConfigMap)
}

// HowToEnableAccessEntries returns the remedy for a cluster that has none.
func (e *Endpoint) HowToEnableAccessEntries() string {
	return fmt.Sprintf("run `aws eks update-cluster-config --region %s --name %s --access-config authenticationMode=API_AND_CONFIG_MAP`, which cannot be undone",
		e.cluster.Region, e.cluster.Name)
}

// HowToAdmit names the identity that signs the token, and says how to let it into the cluster.
func (e *Endpoint) HowToAdmit(ctx context.Context) string {
	e.asking.Do(func() {
		if e.caller = e.cluster.RoleARN; e.caller == "" {
			e.caller, _ = e.account.Identity(ctx, e.cluster.Region)
		}
	})
	who, principal := cmp.Or(e.caller, UnnamedCaller()), cmp.Or(e.caller, "ROLE_ARN")
	if parsed, _ := arn.Parse(e.caller); strings.HasPrefix(parsed.Resource, "assumed-role/") {
		// An entry needs the role's path, which a session's ARN leaves out.
		principal = `"$(aws iam get-role --role-name ` + strings.Split(parsed.Resource, "/")[1] + ` --query Role.Arn --output text)"`
	}
	entry := fmt.Sprintf("an access entry with `aws eks create-access-entry --region %s --cluster-name %s --principal-arn %s`", e.cluster.Region, e.cluster.Name, principal)
	if !e.HasAccessEntries() {
		return fmt.Sprintf("%s is not in the ConfigMap aws-auth of %s, whose authentication mode is CONFIG_MAP: map it there, or %s, and give it %s",
			who, e.cluster.Name, e.HowToEnableAccessEntries(), entry)
	}
	return fmt.Sprintf("give %s %s; a role that was made anew needs a new entry, even under the same ARN", who, entry)
}

// HowToReach names the cluster's VPC and security group, and says what it takes to get to an address of its endpoint, which may be zero.
func (e *Endpoint) HowToReach(address netip.Addr) string {
	network, vpc := e.network, cmp.Or(aws.ToString(e.network.VpcId), "its VPC")
	group := cmp.Or(aws.ToString(network.ClusterSecurityGroupId), "CLUSTER_GROUP")
	private := fmt.Sprintf("the private endpoint of %s is in %s, behind the security group %s: call it from subnets with a route there and DNS (SubnetIds of template.yaml), "+
		"and admit the caller's group (SecurityGroupIds) with `aws ec2 authorize-security-group-ingress --region %s --group-id %[3]s --protocol tcp --port 443 --source-group CALLER_GROUP`",
		e.cluster.Name, vpc, group, e.cluster.Region)
	if !network.EndpointPublicAccess || address.IsPrivate() {
		return private
	}
	public := "from a VPC, the public endpoint needs private subnets with a NAT gateway (SubnetIds of template.yaml)"
	if cidrs := network.PublicAccessCidrs; len(cidrs) > 0 && !slices.Contains(cidrs, "0.0.0.0/0") {
		public += fmt.Sprintf(", and it admits only some addresses: add the caller's with `aws eks update-cluster-config --region %s --name %s --resources-vpc-config publicAccessCidrs=%s,ADDRESS/32`",
			e.cluster.Region, e.cluster.Name, strings.Join(cidrs, ","))
	}
	if network.EndpointPrivateAccess { // a VPC may have addresses of any range
		return public + "; " + private
	}
	return fmt.Sprintf("%s; %s has no private endpoint in %s, so its security group %s plays no part", public, e.cluster.Name, vpc, group)
}
