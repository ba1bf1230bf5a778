package cloud

import (
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"sigs.k8s.io/aws-iam-authenticator/pkg/token"
)

func TestTheTokenIsThatOfAWSsAuthenticator(t *testing.T) {
	for _, region := range []string{"us-east-1", "cn-north-1", "us-gov-west-1"} {
		for _, sessionToken := range []string{"", "a+b/c=="} {
			// The clock stands still in here, so both sign the same second.
			synctest.Test(t, func(t *testing.T) {
				config := aws.Config{Region: region, Credentials: credentials.NewStaticCredentialsProvider("key", "secret", sessionToken)}
				got, err := tokenSource{cluster: "shop", config: config}.Token()
				check(t, err)
				generator, err := token.NewGenerator(false, false)
				check(t, err)
				want, err := generator.GetWithSTS("shop", sts.NewFromConfig(config))
				check(t, err)
				if got.AccessToken != want.Token || !got.Expiry.Equal(want.Expiration) {
					t.Errorf("in %s, got %s until %s, want %s until %s", region, got.AccessToken, got.Expiry, want.Token, want.Expiration)
				}
			})
		}
	}
}
