package cloud

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/utils/ptr"

	"github.com/eksapply/eksapply/pkg/object"
)

// Cluster names an EKS cluster.
type Cluster struct {
	Name string
	// Region defaults to the account's own.
	Region string
	// RoleARN, if set, is assumed for EKS and for the token.
	RoleARN string
	// RoleOnlyForToken leaves the call to EKS to the account's own identity.
	RoleOnlyForToken bool
}

// ErrNoCluster is a cluster that does not exist, or is being deleted.
var ErrNoCluster = errors.New("no such EKS cluster")

// RoleError is a RoleARN that could not be assumed.
type RoleError struct{ error }

func (e RoleError) Unwrap() error { return e.error }

// Check finds what is wrong with a cluster's name or region, without a network.
func (a *Account) Check(cluster Cluster) error {
	switch region := cmp.Or(cluster.Region, a.config.Region); {
	case cluster.Name == "":
		return object.InvalidInput.Errorf("the cluster has no name")
	case region == "":
		return object.InvalidInput.Errorf("no AWS region is set: name the cluster's region")
	case !regionForm.MatchString(region):
		return object.InvalidInput.Errorf("the region %q must look like us-east-1", region)
	default:
		return nil
	}
}

var regionForm = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)

// RESTConfig returns the way into a cluster, with a token that renews itself.
// It waits for a cluster that is still being created.
func (a *Account) RESTConfig(ctx context.Context, cluster Cluster) (*rest.Config, error) {
	endpoint, err := a.Locate(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return endpoint.Config, nil
}

// Locate is RESTConfig with what else EKS says of the cluster.
func (a *Account) Locate(ctx context.Context, cluster Cluster) (*Endpoint, error) {
	if err := a.Check(cluster); err != nil {
		return nil, err
	}
	regional := a.configFor(cluster.Region)
	cluster.Region = regional.Region
	describer := regional
	if cluster.RoleARN != "" {
		role := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(regional), cluster.RoleARN, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName, o.Duration = "eksapply", time.Hour
		})
		regional.Credentials = aws.NewCredentialsCache(role, func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute })
		if _, err := ask(ctx, "sts:AssumeRole", cluster.RoleARN, func() (aws.Credentials, error) { return regional.Credentials.Retrieve(ctx) }); err != nil {
			return nil, RoleError{err}
		}
	}
	if !cluster.RoleOnlyForToken {
		describer = regional
	}
	described, err := awaitEndpoint(ctx, eks.NewFromConfig(describer), cluster.Name, regional.Region)
	if err != nil {
		return nil, err
	}
	authority, err := base64.StdEncoding.DecodeString(aws.ToString(described.CertificateAuthority.Data))
	if err != nil {
		return nil, object.Unavailable.Errorf("EKS gave a certificate for cluster %s that is not base64", cluster.Name)
	}
	tokens := transport.NewCachedTokenSource(tokenSource{cluster: signedName(described, cluster.Name), config: regional})
	mode := cmp.Or(ptr.Deref(described.AccessConfig, types.AccessConfigResponse{}).AuthenticationMode, types.AuthenticationModeConfigMap)
	endpoint := &Endpoint{AuthenticationMode: string(mode), account: a, cluster: cluster, network: ptr.Deref(described.ResourcesVpcConfig, types.VpcConfigResponse{})}
	endpoint.Config = &rest.Config{
		Host:            aws.ToString(described.Endpoint),
		TLSClientConfig: rest.TLSClientConfig{CAData: authority},
		WrapTransport: func(plain http.RoundTripper) http.RoundTripper {
			return guided{transport.ResettableTokenSourceWrapTransport(tokens)(plain), endpoint}
		},
	}
	return endpoint, nil
}

// signedName is what a cluster expects in a token. A local one on Outposts wants its id,
// unless it is of the later kind, which has instances of its own for etcd.
func signedName(described *types.Cluster, name string) string {
	if outpost := described.OutpostConfig; outpost != nil && outpost.EtcdInstanceType == nil {
		return cmp.Or(aws.ToString(described.Id), name)
	}
	return name
}

func awaitEndpoint(ctx context.Context, client *eks.Client, name, region string) (*types.Cluster, error) {
	subject := "cluster " + name + " in " + region
	var status types.ClusterStatus
	stillWaiting := func() error {
		return object.Unavailable.Errorf("%s is still %s and has no endpoint: run again when it is ACTIVE", subject, status)
	}
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 10*time.Second) {
		var missing bool
		answer, err := ask(ctx, "eks:DescribeCluster", subject, func() (*eks.DescribeClusterOutput, error) {
			answer, err := client.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
			_, missing = errors.AsType[*types.ResourceNotFoundException](err)
			return answer, err
		})
		if missing {
			return nil, object.InvalidInput.Errorf("%w: %s in %s; check the name and the region", ErrNoCluster, name, region)
		}
		if err != nil && ctx.Err() != nil && status != "" {
			return nil, stillWaiting()
		}
		if err != nil {
			return nil, err
		}
		cluster := cmp.Or(answer.Cluster, &types.Cluster{})
		switch {
		case cluster.Status == types.ClusterStatusDeleting:
			return nil, object.InvalidInput.Errorf("%w: %s in %s is being deleted", ErrNoCluster, name, region)
		case cluster.Endpoint != nil && cluster.CertificateAuthority != nil && cluster.CertificateAuthority.Data != nil:
			return cluster, nil
		case cluster.Status == types.ClusterStatusFailed:
			return nil, object.InvalidInput.Errorf("%w: the creation of %s in %s failed", ErrNoCluster, name, region)
		}
		status = cluster.Status
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, stillWaiting()
		}
	}
}
