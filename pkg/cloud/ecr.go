package cloud

import (
	"context"
	"encoding/base64"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/aws-sdk-go-v2/service/ecrpublic"

	"github.com/eksapply/eksapply/pkg/object"
)

// The token opens every registry that the role may read, so it goes only to
// hosts under AWS's own domains: those of each partition, and the dual-stack ones.
var privateRegistry = regexp.MustCompile(`^\d{12}\.dkr[.-]ecr(-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\.` +
	`(?:amazonaws\.(?:com|com\.cn|eu)|on\.aws|on\.amazonwebservices\.com\.cn|c2s\.ic\.gov|sc2s\.sgov\.gov|cloud\.adc-e\.uk|csp\.hci\.ic\.gov)$`)

// RegistryLogin returns the credentials for a registry of ECR, and none for any other host.
// Where the login to ECR Public fails it returns none too: anyone may pull from there, only less often.
func (a *Account) RegistryLogin(ctx context.Context, host string) (username, password string, err error) {
	host = strings.ToLower(strings.TrimSuffix(host, ":443"))
	if host == "public.ecr.aws" || host == "ecr-public.aws.com" {
		username, password = decodeLogin(a.publicToken(ctx))
		return username, password, nil
	}
	match := privateRegistry.FindStringSubmatch(host)
	if match == nil {
		return "", "", nil
	}
	isFIPS, region := match[1] != "", match[2]
	client := ecr.NewFromConfig(a.configFor(region), func(o *ecr.Options) {
		if isFIPS && o.BaseEndpoint == nil {
			o.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
		}
	})
	answer, err := ask(ctx, "ecr:GetAuthorizationToken", "*", func() (*ecr.GetAuthorizationTokenOutput, error) {
		return client.GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	})
	if err != nil {
		return "", "", err
	}
	if len(answer.AuthorizationData) == 0 {
		return "", "", object.Unavailable.Errorf("ecr:GetAuthorizationToken gave no token in %s", region)
	}
	username, password = decodeLogin(aws.ToString(answer.AuthorizationData[0].AuthorizationToken))
	return username, password, nil
}

// The regions of other partitions have a longer name, such as us-gov-west-1, or start with cn.
var otherPartition = regexp.MustCompile(`^cn-|(-.*){3}`)

// publicToken asks us-east-1, the one region that has the service.
func (a *Account) publicToken(ctx context.Context) string {
	if otherPartition.MatchString(a.config.Region) {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	answer, err := ecrpublic.NewFromConfig(a.configFor("us-east-1")).GetAuthorizationToken(ctx, &ecrpublic.GetAuthorizationTokenInput{})
	if err != nil || answer.AuthorizationData == nil {
		return ""
	}
	return aws.ToString(answer.AuthorizationData.AuthorizationToken)
}

func decodeLogin(token string) (username, password string) {
	decoded, _ := base64.StdEncoding.DecodeString(token) // the registry refuses what is left of a malformed one
	username, password, _ = strings.Cut(string(decoded), ":")
	return username, password
}
