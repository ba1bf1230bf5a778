package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	sigsyaml "sigs.k8s.io/yaml"
)

// listing returns the modes and names in an archive, and nothing for any other file.
func listing(t *testing.T, name string) (entries []string) {
	t.Helper()
	data, err := os.ReadFile(name)
	must(t, err)
	switch filepath.Ext(name) {
	case ".zip":
		archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
		must(t, err)
		for _, entry := range archive.File {
			entries = append(entries, entry.Mode().String()+" "+entry.Name)
		}
	case ".gz", ".tgz":
		plain, err := gzip.NewReader(bytes.NewReader(data))
		must(t, err)
		for archive := tar.NewReader(plain); ; {
			entry, err := archive.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			must(t, err)
			entries = append(entries, entry.FileInfo().Mode().String()+" "+entry.Name)
		}
	}
	return entries
}

func TestAReleaseIsWholeAndTheSameFromAnyCheckout(t *testing.T) {
	var sums []string
	for range 2 {
		t.Run("", func(t *testing.T) {
			standInCheckout(t)
			npm, err := readNPMPackage()
			must(t, err)
			must(t, os.Chmod("infra/cdk/README.md", 0o600+os.FileMode(len(sums))))
			dir := t.TempDir()
			must(t, release([]string{"linux/amd64", "windows/amd64", "linux/arm64", "linux/amd64"}, dir))

			written, err := os.ReadDir(dir)
			must(t, err)
			got := map[string][]string{}
			for _, entry := range written {
				got[strings.Replace(entry.Name(), npm.Version, "V", 1)] = listing(t, filepath.Join(dir, entry.Name()))
			}
			sdist := "-rw-r--r-- eksapply_cdk-" + npm.Version + "/"
			const notices, npmNotices = "-rw-r--r-- eksapply-NOTICES.txt", "-rw-r--r-- package/eksapply-NOTICES.txt"
			want := map[string][]string{
				"SHA256SUMS": nil, "template.yaml": nil, "cluster-access.yaml": nil,
				"eksapply-V-linux-amd64.tar.gz":   {"-rwxr-xr-x eksapply", "-rwxr-xr-x eksapply-helm", notices},
				"eksapply-V-windows-amd64.zip":    {"-rwxr-xr-x eksapply.exe", "-rwxr-xr-x eksapply-helm.exe", notices},
				"eksapply-function-V-x86_64.zip":  {"-rwxr-xr-x eksapply-helm", "-rwxr-xr-x bootstrap", notices},
				"eksapply-V-linux-arm64.tar.gz":   {"-rwxr-xr-x eksapply", "-rwxr-xr-x eksapply-helm", notices},
				"eksapply-function-V-arm64.zip":   {"-rwxr-xr-x eksapply-helm", "-rwxr-xr-x bootstrap", notices},
				"eksapply-tool-linux-x64-V.tgz":   {"-rw-r--r-- package/package.json", "-rwxr-xr-x package/eksapply", "-rwxr-xr-x package/eksapply-helm", npmNotices},
				"eksapply-tool-linux-arm64-V.tgz": {"-rw-r--r-- package/package.json", "-rwxr-xr-x package/eksapply", "-rwxr-xr-x package/eksapply-helm", npmNotices},
				"eksapply-tool-win32-x64-V.tgz":   {"-rw-r--r-- package/package.json", "-rwxr-xr-x package/eksapply.exe", "-rwxr-xr-x package/eksapply-helm.exe", npmNotices},
				"eksapply_cdk-V.tar.gz":           {sdist + "PKG-INFO", sdist + "setup.py", sdist + "src/stale.jsii.tgz"},
				"eksapply-cdk-V.tgz": {
					"-rw-r--r-- package/package.json", "-rw-r--r-- package/README.md", "-rw-r--r-- package/lib/index.js",
					"-rw-r--r-- package/lib/index.d.ts", "-rw-r--r-- package/.jsii", "-rw-r--r-- package/function/eksapply-amd64.zip",
					"-rw-r--r-- package/function/eksapply-arm64.zip",
				},
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}

			text, err := os.ReadFile(filepath.Join(dir, "SHA256SUMS"))
			must(t, err)
			var wantSums []byte
			for _, entry := range written[1:] {
				data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
				must(t, err)
				wantSums = fmt.Appendf(wantSums, "%x  %s\n", sha256.Sum256(data), entry.Name())
			}
			if diff := cmp.Diff(string(wantSums), string(text)); diff != "" {
				t.Error(diff)
			}
			sums = append(sums, string(text))
		})
	}
	if !t.Failed() && sums[0] != sums[1] {
		t.Errorf("two checkouts gave\n%s\nand\n%s", sums[0], sums[1])
	}
}

func TestABadReleaseIsRefusedBeforeBuilding(t *testing.T) {
	standInCheckout(t)
	must(t, errors.Join(os.Remove("go.mod"), os.Remove("infra/cdk/.jsii")))
	for _, c := range []struct{ target, dir, want string }{
		{"linux/amd64", "", "an empty folder"},
		{"linux/amd64", folderOf(t, "old.zip"), "an empty folder"},
		{"macos/arm64", t.TempDir(), "as in linux/arm64"},
		{"linux", t.TempDir(), "as in linux/arm64"},
		{"linux/amd64", t.TempDir(), "has no .jsii"},
	} {
		if err := release([]string{c.target}, c.dir); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

// flattened returns every scalar of a template with its tag, by its path.
func flattened(node *yaml.Node, path string, into map[string]string) map[string]string {
	into[path] = node.ShortTag() + " " + node.Value
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode {
			flattened(child, path+"/"+strconv.Itoa(i), into)
		} else if i%2 == 1 {
			flattened(child, path+"/"+node.Content[i-1].Value, into)
		}
	}
	return into
}

func TestTheReleasesTemplateDiffersOnlyInWhereItsCodeIs(t *testing.T) {
	t.Chdir("../..")
	source, err := os.ReadFile("template.yaml")
	must(t, err)
	derived, err := deployingFromS3(source, "1.2.3")
	must(t, err)
	if len(derived) > 51_200 {
		t.Errorf("it has %d bytes: past 51,200, `aws cloudformation deploy` needs --s3-bucket", len(derived))
	}
	want, got := flattened(parse(string(source)), "", map[string]string{}), flattened(parse(string(derived)), "", map[string]string{})

	for path, value := range maps.Clone(want) {
		if resource, isMachine := strings.CutSuffix(path, "/Properties/DefinitionUri"); isMachine {
			file, err := os.ReadFile(strings.TrimPrefix(value, "!!str "))
			must(t, err)
			definition, err := sigsyaml.YAMLToJSON(file)
			must(t, err)
			properties := resource + "/Properties/"
			want[resource+"/Type"] = "!!str AWS::StepFunctions::StateMachine"
			want[properties+"DefinitionString"], want[properties+"RoleArn"] = "!!str "+string(definition), want[properties+"Role"]
			delete(want, path)
			delete(want, properties+"Role")
		} else if strings.HasSuffix(path, "/CodeUri") {
			want[path], want[path+"/Bucket"] = "!!map ", "!Ref CodeBucket"
			want[path+"/Key"] = "!Sub ${CodePrefix}eksapply-function-1.2.3-${Architecture}.zip"
		} else if strings.HasSuffix(path, "/Metadata") || strings.HasSuffix(path, "/Metadata/BuildMethod") {
			delete(want, path)
		}
	}
	want["/Globals/Function/Architectures/0"] = "!Ref Architecture"
	flattened(parse(codeParameters), "/Parameters", want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAMachineThatOnlySAMCouldDeployIsRefused(t *testing.T) {
	t.Chdir("../..")
	source, err := os.ReadFile("template.yaml")
	must(t, err)
	source = bytes.Replace(source, []byte("      DefinitionUri:"), []byte("      Events: {}\n      DefinitionUri:"), 1)
	if _, err := deployingFromS3(source, "1.2.3"); err == nil || !strings.Contains(err.Error(), "property Events") {
		t.Errorf("got %v", err)
	}
}
