package download

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
)

// WithCABundle returns a transport that trusts the authorities in AWS_CA_BUNDLE too. The SDK trusts
// those alone, but it calls only AWS. A bundle that cannot be read adds none: the SDK reports that,
// and CloudFormation must still get the report.
func WithCABundle(transport http.RoundTripper) http.RoundTripper {
	standard, isStandard := transport.(*http.Transport)
	bundle, err := os.ReadFile(os.Getenv("AWS_CA_BUNDLE"))
	if !isStandard || err != nil {
		return transport
	}
	system, _ := x509.SystemCertPool() // a system may have none
	trusting := standard.Clone()
	trusting.TLSClientConfig = cmp.Or(trusting.TLSClientConfig, &tls.Config{})
	roots := cmp.Or(trusting.TLSClientConfig.RootCAs, system, x509.NewCertPool()).Clone()
	roots.AppendCertsFromPEM(bundle)
	trusting.TLSClientConfig.RootCAs = roots
	return trusting
}
