package testbed

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Region is the function's own region.
const Region = "us-east-1"

const accountARN = "arn:aws:iam::111122223333"

// A Service is an AWS service, by the name under which requests to it are signed.
type Service string

// The services that have a stand-in.
const (
	ECR            Service = "ecr"
	ECRPublic      Service = "ecr-public"
	EKS            Service = "eks"
	Lambda         Service = "lambda"
	S3             Service = "s3"
	SecretsManager Service = "secretsmanager"
	SSM            Service = "ssm"
	STS            Service = "sts"
)

// AWS stands in for one AWS account, whose credentials the cluster accepts. Any number can share a
// cluster. Only EKS and ECR tell regions apart.
type AWS struct {
	cluster  *Cluster
	server   *httptest.Server
	function *principal
	denied   atomic.Bool

	mu          sync.Mutex
	clusters    map[clusterID]eksCluster
	parameters  map[string]string
	secrets     map[string]string
	objects     map[string][]byte // by "/bucket/key"
	faults      map[Service]Fault
	calls       map[Service]int
	responses   []*Responses
	invocations [][]byte
	accesses    []Access
}

// A principal is a set of dummy credentials, and who they are to the cluster.
type principal struct {
	aws                                *AWS
	accessKey, secretKey, sessionToken string
	user                               user
}

// AWS starts an account that is closed when the test ends.
func (c *Cluster) AWS(t T) *AWS {
	t.Helper()
	a, err := NewAWS(c)
	check(t, err, "starting the AWS stand-ins")
	t.Cleanup(a.Close)
	return a
}

// NewAWS starts an account that the caller closes. It has no EKS cluster until one is added.
func NewAWS(c *Cluster) (*AWS, error) {
	if c == nil {
		return nil, errors.New("the AWS stand-ins need a cluster")
	}
	a := &AWS{
		cluster:    c,
		clusters:   map[clusterID]eksCluster{},
		parameters: map[string]string{},
		secrets:    map[string]string{},
		objects:    map[string][]byte{},
		faults:     map[Service]Fault{},
		calls:      map[Service]int{},
	}
	a.server = httptest.NewServer(http.HandlerFunc(a.serve))
	a.function = a.newPrincipal(user{Name: accountARN + ":role/eksapply", Groups: []string{"system:masters"}})
	return a, nil
}

// Close ends the account's servers and every request in flight.
func (a *AWS) Close() {
	a.mu.Lock()
	servers := []*httptest.Server{a.server}
	for _, responses := range a.responses {
		servers = append(servers, responses.server)
	}
	a.mu.Unlock()
	for _, server := range servers {
		_ = server.Config.Close() // server.Close would wait for requests that hang
	}
}

// Env points the AWS SDK at this account, and away from the user's own settings and instance metadata.
func (a *AWS) Env() []string {
	env := []string{
		"AWS_ACCESS_KEY_ID=" + a.function.accessKey,
		"AWS_SECRET_ACCESS_KEY=" + a.function.secretKey,
		"AWS_SESSION_TOKEN=" + a.function.sessionToken,
		"AWS_REGION=" + Region,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_CA_BUNDLE=",
		"AWS_PROFILE=",
		"AWS_DEFAULT_PROFILE=",
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
	}
	for _, suffix := range []string{"", "_ECR", "_ECR_PUBLIC", "_EKS", "_LAMBDA", "_S3", "_SECRETS_MANAGER", "_SSM", "_STS"} {
		env = append(env, "AWS_ENDPOINT_URL"+suffix+"="+a.server.URL)
	}
	return env
}

// Setenv sets Env for the length of a test, which therefore cannot be parallel.
func (a *AWS) Setenv(t testing.TB) {
	for _, variable := range a.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// DenyAccess makes the cluster answer 401 to this account's tokens, as it does without an access entry.
// A token that was already accepted works for up to ten seconds more.
func (a *AWS) DenyAccess(deny bool) {
	a.denied.Store(deny)
	if deny {
		// Tokens signed in the same second are equal, and the API server remembers those it accepted.
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	}
}

// Break makes every request to a service meet a fault, such as Fault{Hang: true} or a Refusal. The zero
// Fault mends it.
func (a *AWS) Break(service Service, fault Fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.faults[service] = fault
}

// Calls counts the requests that a service has had.
func (a *AWS) Calls(service Service) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.calls[service]
}

// Refusal is an error in the service's own format, such as 403 AccessDeniedException.
func (s Service) Refusal(status int, code, message string) Fault {
	type xmlError struct{ Code, Message string }
	var body bytes.Buffer
	switch s {
	case S3:
		_ = xml.NewEncoder(&body).EncodeElement(xmlError{code, message}, xmlName("Error"))
	case STS:
		_ = xml.NewEncoder(&body).EncodeElement(struct{ Error xmlError }{xmlError{code, message}}, xmlName("ErrorResponse"))
	default:
		_ = json.NewEncoder(&body).Encode(map[string]string{"__type": code, "message": message})
	}
	return Fault{Status: status, Header: http.Header{"X-Amzn-Errortype": {code}}, Body: body.Bytes()}
}

func xmlName(name string) xml.StartElement { return xml.StartElement{Name: xml.Name{Local: name}} }

func (a *AWS) newPrincipal(u user) *principal {
	p := &principal{aws: a, accessKey: "DUMMY" + rand.Text(), secretKey: rand.Text(), sessionToken: rand.Text(), user: u}
	a.cluster.principals.Store(p.accessKey, p)
	return p
}

type credentialScope struct {
	date, region string
	service      Service
}

// signer reads a signature's KEY/DATE/REGION/SERVICE/aws4_request.
func (c *Cluster) signer(credential, sessionToken string) (*principal, credentialScope, error) {
	parts := strings.Split(credential, "/")
	if len(parts) != 5 {
		return nil, credentialScope{}, errors.New("the request is not signed")
	}
	scope := credentialScope{date: parts[1], region: parts[2], service: Service(parts[3])}
	known, ok := c.principals.Load(parts[0])
	if !ok || known.(*principal).sessionToken != sessionToken {
		return nil, scope, errors.New("the credentials are unknown")
	}
	return known.(*principal), scope, nil
}

// A call is one request to a service.
type call struct {
	*http.Request
	caller *principal
	region string
	body   []byte
}

// A refusal is an error that a service answers with.
type refusal struct {
	status        int
	code, message string
}

func (r refusal) Error() string { return r.code + ": " + r.message }

var credentialPattern = regexp.MustCompile(`Credential=([^,]*)|$`)

// serve answers for all services at one address: the signature says which one is meant.
func (a *AWS) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	credential := credentialPattern.FindStringSubmatch(r.Header.Get("Authorization"))[1]
	caller, scope, signerErr := a.cluster.signer(credential, r.Header.Get("X-Amz-Security-Token"))

	a.mu.Lock()
	a.calls[scope.service]++
	fault := a.faults[scope.service]
	a.mu.Unlock()
	if signerErr != nil {
		fault = scope.service.Refusal(http.StatusForbidden, "InvalidClientTokenId", signerErr.Error())
	} else {
		a.recordAccess(scope.service, call{r, caller, scope.region, body})
	}

	fault.serve(w, r, func(w http.ResponseWriter) {
		answer, err := a.answer(scope.service, call{r, caller, scope.region, body})
		if err != nil {
			why, ok := errors.AsType[refusal](err)
			if !ok {
				why = refusal{http.StatusBadRequest, "ValidationException", err.Error()}
			}
			scope.service.Refusal(why.status, why.code, why.message).serve(w, r, nil)
			return
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(answer)))
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat)) // `aws s3 cp` needs one
		_, _ = w.Write(answer)
	})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
}
