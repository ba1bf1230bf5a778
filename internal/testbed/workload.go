package testbed

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

//go:embed workload.yaml
var appManifests string

// Workload writes a bundle of one Namespace and ten objects for each app into dir. Only the
// Deployments depend on the image tag.
func Workload(dir, namespace string, apps int, tag string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	files := map[string]string{
		"00-namespace.yaml": fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: %q\n", namespace),
	}
	for i := range apps {
		name := fmt.Sprintf("shop-%04d", i)
		files[name+".yaml"] = app(name, namespace, tag)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// WorkloadChart returns a chart of one such app. The app is named like the release, and its image tag is the chart's version.
func WorkloadChart(name, version string) Chart {
	return NewChart(name, version, map[string]string{
		"templates/app.yaml": app("{{ .Release.Name }}", "{{ .Release.Namespace }}", "{{ .Chart.Version }}"),
	})
}

func app(name, namespace, tag string) string {
	return strings.NewReplacer(
		"$APP", name,
		"$NAMESPACE", strconv.Quote(namespace),
		"$IMAGE", strconv.Quote("example.com/shop:"+tag),
		"$ROUTES", strings.Repeat("/catalogue/item ", 38),
	).Replace(appManifests)
}
