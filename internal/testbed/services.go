package testbed

import (
	"crypto/rand"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

func (a *AWS) answer(service Service, c call) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch target := c.Header.Get("X-Amz-Target"); {
	case service == EKS && c.Method == http.MethodGet && strings.HasPrefix(c.URL.Path, "/clusters/"):
		return a.describeCluster(c)
	case service == S3 && (c.Method == http.MethodGet || c.Method == http.MethodHead):
		return a.getObject(c)
	case (service == ECR || service == ECRPublic) && strings.HasSuffix(target, ".GetAuthorizationToken"):
		return a.getAuthorizationToken(service, c)
	case service == Lambda && strings.HasSuffix(c.URL.Path, "/invocations"):
		return a.invoke(c)
	case service == STS && strings.Contains(string(c.body), "Action=GetCallerIdentity"):
		return callerIdentity(c.caller)
	case service == STS:
		return a.assumeRole(c)
	case target == "AmazonSSM.PutParameter":
		return a.putParameter(c)
	case target == "AmazonSSM.GetParameter":
		return a.getParameter(c)
	case target == "secretsmanager.GetSecretValue":
		return a.getSecretValue(c)
	default:
		return nil, fmt.Errorf("there is no stand-in for %s %s %s %s", service, c.Method, c.URL.Path, target)
	}
}

type clusterID struct{ region, name string }

type eksCluster struct {
	Name     string `json:"name"`
	ARN      string `json:"arn"`
	Status   string `json:"status"`
	Endpoint string `json:"endpoint,omitempty"`
	CA       struct {
		Data []byte `json:"data,omitempty"`
	} `json:"certificateAuthority"`
	ID      string   `json:"id,omitempty"`
	Outpost *outpost `json:"outpostConfig,omitempty"`
	Access  struct {
		Mode string `json:"authenticationMode,omitempty"`
	} `json:"accessConfig"`
	Network network `json:"resourcesVpcConfig"`
}

type network struct {
	VPC           string `json:"vpcId"`
	SecurityGroup string `json:"clusterSecurityGroupId"`
	Private       bool   `json:"endpointPrivateAccess"`
}

type outpost struct {
	EtcdInstanceType string `json:"etcdInstanceType,omitempty"`
}

// AddCluster makes EKS describe an active cluster with the endpoint and CA of config.
// It is private, in vpc-0123 behind sg-0456, and has the authentication mode that CloudFormation defaults to.
func (a *AWS) AddCluster(region, name string, config *rest.Config) {
	cluster := eksCluster{Name: name, Status: "ACTIVE", Endpoint: config.Host}
	cluster.CA.Data, cluster.Access.Mode = config.CAData, "CONFIG_MAP"
	cluster.Network = network{VPC: "vpc-0123", SecurityGroup: "sg-0456", Private: true}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.clusters[clusterID{region, name}] = cluster
}

// SetClusterStatus changes the status of a cluster. While it is CREATING it has no endpoint or CA.
func (a *AWS) SetClusterStatus(region, name, status string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	cluster := a.clusters[clusterID{region, name}]
	cluster.Name, cluster.Status = name, status
	a.clusters[clusterID{region, name}] = cluster
}

// SetAuthenticationMode changes only what EKS says of a cluster. DenyAccess decides who gets in.
func (a *AWS) SetAuthenticationMode(region, name, mode string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	cluster := a.clusters[clusterID{region, name}]
	cluster.Access.Mode = mode
	a.clusters[clusterID{region, name}] = cluster
}

// PutOnOutpost makes a cluster a local one. Unless it has instances for etcd, tokens must then be signed for its id.
func (a *AWS) PutOnOutpost(region, name, etcdInstanceType string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	cluster := a.clusters[clusterID{region, name}]
	cluster.ID, cluster.Outpost = rand.Text(), &outpost{etcdInstanceType}
	a.clusters[clusterID{region, name}] = cluster
}

// RemoveCluster makes EKS forget a cluster.
func (a *AWS) RemoveCluster(region, name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.clusters, clusterID{region, name})
}

// clustersIn returns the names that tokens may be signed for.
func (a *AWS) clustersIn(region string) (names []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, cluster := range a.clusters {
		switch {
		case id.region != region:
		case cluster.Outpost != nil && cluster.Outpost.EtcdInstanceType == "":
			names = append(names, cluster.ID)
		default:
			names = append(names, id.name)
		}
	}
	return names
}

func (a *AWS) describeCluster(c call) ([]byte, error) {
	name := strings.TrimPrefix(c.URL.Path, "/clusters/")
	cluster, ok := a.clusters[clusterID{c.region, name}]
	if !ok {
		return nil, refusal{http.StatusNotFound, "ResourceNotFoundException", "No cluster found for name: " + name + "."}
	}
	cluster.ARN = "arn:aws:eks:" + c.region + ":111122223333:cluster/" + name
	if cluster.Status == "CREATING" {
		cluster.Endpoint, cluster.CA.Data = "", nil
	}
	return json.Marshal(map[string]eksCluster{"cluster": cluster})
}

// Parameter returns the value of an SSM parameter, or "" if there is none: SSM has no empty values.
func (a *AWS) Parameter(name string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.parameters[name]
}

// SetParameter stores an SSM parameter, with no check of its name or value.
func (a *AWS) SetParameter(name, value string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.parameters[name] = value
}

var (
	parameterName     = regexp.MustCompile(`^([\w.-]+|(/[\w.-]+){1,15})$`)
	reservedParameter = regexp.MustCompile(`(?i)^/?(aws|ssm)`)
	nestedParameter   = regexp.MustCompile(`(?s)\{\{.*\}\}`)
)

func (a *AWS) putParameter(c call) ([]byte, error) {
	var in struct {
		Name, Value, Type string
		Overwrite         bool
	}
	if err := json.Unmarshal(c.body, &in); err != nil {
		return nil, err
	}
	arn := "arn:aws:ssm:" + c.region + ":111122223333:parameter/" + strings.TrimPrefix(in.Name, "/")
	_, exists := a.parameters[in.Name]
	switch {
	case !parameterName.MatchString(in.Name) || len(arn) > 1011:
		return nil, errors.New("the parameter name is malformed, too long or more than 15 levels deep")
	case reservedParameter.MatchString(in.Name):
		return nil, errors.New(`a parameter name cannot start with "aws" or "ssm"`)
	case in.Value == "" || len(in.Value) > 4096:
		return nil, errors.New("a standard parameter holds from 1 to 4096 bytes")
	case nestedParameter.MatchString(in.Value):
		return nil, errors.New(`a parameter value cannot contain "{{}}"`)
	case !exists && in.Type == "":
		return nil, errors.New("a new parameter needs a type")
	case exists && !in.Overwrite:
		return nil, refusal{http.StatusBadRequest, "ParameterAlreadyExists", "The parameter already exists."}
	}
	a.parameters[in.Name] = in.Value
	return []byte(`{"Tier":"Standard"}`), nil
}

func (a *AWS) getParameter(c call) ([]byte, error) {
	var parameter struct{ Name, Value, ARN string }
	if err := json.Unmarshal(c.body, &parameter); err != nil {
		return nil, err
	}
	prefix := "arn:aws:ssm:" + c.region + ":111122223333:parameter/"
	for name, value := range a.parameters {
		if arn := prefix + strings.TrimPrefix(name, "/"); parameter.Name == name || parameter.Name == arn {
			parameter.Value, parameter.ARN = value, arn
		}
		if parameter.Name == name && strings.HasPrefix(name, "arn:") {
			parameter.ARN = name
		}
	}
	if parameter.ARN == "" {
		return nil, refusal{http.StatusBadRequest, "ParameterNotFound", ""}
	}
	return json.Marshal(map[string]any{"Parameter": parameter})
}

// SetSecret stores a string in Secrets Manager, under a name or an ARN.
func (a *AWS) SetSecret(id, value string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.secrets[id] = value
}

func (a *AWS) getSecretValue(c call) ([]byte, error) {
	var in struct {
		ID string `json:"SecretId"`
	}
	if err := json.Unmarshal(c.body, &in); err != nil {
		return nil, err
	}
	for id, value := range a.secrets {
		arn := id
		if !strings.HasPrefix(id, "arn:") {
			arn = "arn:aws:secretsmanager:" + c.region + ":111122223333:secret:" + id + "-AbCdEf"
		}
		if in.ID == id || in.ID == arn {
			return json.Marshal(map[string]string{"Name": id, "ARN": arn, "SecretString": value})
		}
	}
	return nil, refusal{http.StatusBadRequest, "ResourceNotFoundException", "Secrets Manager can't find the specified secret."}
}

// PutObject stores an object in S3.
func (a *AWS) PutObject(bucket, key string, data []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.objects["/"+bucket+"/"+key] = data
}

// getObject reads the bucket from the path, where the SDK puts it when the endpoint is an IP address.
func (a *AWS) getObject(c call) ([]byte, error) {
	data, ok := a.objects[c.URL.Path]
	if !ok {
		return nil, refusal{http.StatusNotFound, "NoSuchKey", "The specified key does not exist."}
	}
	return data, nil
}

var (
	roleARN     = regexp.MustCompile(`^arn:[a-z-]+:iam::\d{12}:role/.+$`)
	sessionName = regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)
)

// callerIdentity names a session, as STS does: without the role's path.
func callerIdentity(caller *principal) ([]byte, error) {
	account, role, _ := strings.Cut(strings.Replace(caller.user.Name, ":iam:", ":sts:", 1), ":role/")
	return xml.Marshal(struct {
		XMLName xml.Name `xml:"GetCallerIdentityResponse"`
		ARN     string   `xml:"GetCallerIdentityResult>Arn"`
	}{ARN: account + ":assumed-role/" + path.Base(role) + "/session"})
}

// MFACode is the one code that STS accepts, for any device.
const MFACode = "123456"

// assumeRole hands out credentials that the cluster knows by the role's ARN, with no rights of their own.
func (a *AWS) assumeRole(c call) ([]byte, error) {
	form, err := url.ParseQuery(string(c.body))
	switch {
	case err != nil:
		return nil, err
	case form.Get("Action") != "AssumeRole":
		return nil, fmt.Errorf("there is no stand-in for STS %s", form.Get("Action"))
	case !roleARN.MatchString(form.Get("RoleArn")) || !sessionName.MatchString(form.Get("RoleSessionName")):
		return nil, refusal{http.StatusBadRequest, "ValidationError", "the role's ARN or the session's name is malformed"}
	case form.Has("SerialNumber") && form.Get("TokenCode") != MFACode:
		return nil, refusal{http.StatusForbidden, "AccessDenied", "the MFA code is wrong"}
	}
	role := a.newPrincipal(user{Name: form.Get("RoleArn")})
	type credentials struct {
		AccessKeyID     string `xml:"AccessKeyId"`
		SecretAccessKey string
		SessionToken    string
		Expiration      time.Time
	}
	return xml.Marshal(struct {
		XMLName     xml.Name    `xml:"AssumeRoleResponse"`
		Credentials credentials `xml:"AssumeRoleResult>Credentials"`
	}{Credentials: credentials{role.accessKey, role.secretKey, role.sessionToken, time.Now().Add(time.Hour).UTC()}})
}
