package cloud

import (
	"context"
	"encoding/base64"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/oauth2"
)

// tokenLife is a minute short of what EKS allows, whatever X-Amz-Expires says.
const tokenLife = 14 * time.Minute

// tokenSource presigns a request to STS. It sends nothing: the cluster does.
// A test holds it to aws-iam-authenticator, whose package would link a server's metrics and logging.
type tokenSource struct {
	cluster string
	config  aws.Config
}

func (s tokenSource) Token() (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*answerTimeout)
	defer cancel()
	credentials, err := s.config.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	expiry := time.Now().Add(tokenLife)
	// A token dies with the credentials that signed it.
	if credentials.CanExpire && credentials.Expires.Before(expiry) {
		expiry = credentials.Expires
	}
	headers := sts.WithAPIOptions(smithyhttp.SetHeaderValue("x-k8s-aws-id", s.cluster), smithyhttp.SetHeaderValue("X-Amz-Expires", "60"))
	request, err := sts.NewPresignClient(sts.NewFromConfig(s.config, headers)).PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, err
	}
	return &oauth2.Token{AccessToken: "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(request.URL)), Expiry: expiry}, nil
}
