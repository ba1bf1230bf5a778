package cloud

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

func TestTheRemedyFitsTheEndpointThatWasTried(t *testing.T) {
	const ingress, nat, admit = "--group-id sg-1", "NAT gateway", "publicAccessCidrs=198.51.100.0/24,ADDRESS/32"
	for name, test := range map[string]struct {
		private, public bool
		cidr, address   string
		want            []string
	}{
		"private":              {true, false, "0.0.0.0/0", "10.0.0.1", []string{ingress}},
		"public":               {false, true, "0.0.0.0/0", "203.0.113.1", []string{nat}},
		"restricted":           {false, true, "198.51.100.0/24", "203.0.113.1", []string{nat, admit}},
		"both, from its VPC":   {true, true, "198.51.100.0/24", "10.0.0.1", []string{ingress}},
		"both, from elsewhere": {true, true, "198.51.100.0/24", "203.0.113.1", []string{nat, admit, ingress}},
	} {
		endpoint := Endpoint{network: types.VpcConfigResponse{
			VpcId: aws.String("vpc-1"), ClusterSecurityGroupId: aws.String("sg-1"),
			EndpointPrivateAccess: test.private, EndpointPublicAccess: test.public, PublicAccessCidrs: []string{test.cidr},
		}}
		got := endpoint.HowToReach(netip.MustParseAddr(test.address))
		for _, phrase := range []string{ingress, nat, admit, "vpc-1"} {
			if strings.Contains(got, phrase) != (phrase == "vpc-1" || slices.Contains(test.want, phrase)) {
				t.Errorf("%s: wrong about %q in: %s", name, phrase, got)
			}
		}
	}
}
