// Bench times the function beside kubectl, Flux's ssa package, helm, helmfile and bare requests, against a
// real API server behind a delay. It is `make bench`.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
)

var (
	apps        = flag.Int("apps", 25, "apps in the bundle, of ten objects each")
	rounds      = flag.Int("rounds", 3, "timed rounds, of which the median is shown")
	roundTrip   = flag.Duration("round-trip", 10*time.Millisecond, "delay to the API server and to EKS, there and back")
	controllers = flag.Bool("controllers", false, "run the controller manager in the apply and crowded suites too")
	suiteList   = flag.String("suites", "apply,validate,drift,crowded,charts,cdk", "what to measure; memory is a further suite, and takes long")
	entryList   = flag.String("contestants", "function,kubectl,flux,helm,helmfile,floor", "who takes part in the apply and charts suites")
	chartFolder = flag.String("charts", "", "a `folder` for the charts suite, with two versions of each chart as NAME-VERSION.tgz, and any values in NAME.yaml")
	generator   = flag.String("generator", "", "a `program` that writes the bundle when run as PROGRAM DIR APPS TAG, into a namespace named after DIR")
	prebuilt    = flag.String("function", "", "a function `binary` to use in place of building lambda/bootstrap, with eksapply-helm beside it")
	cdkCaches   = flag.Bool("cdk-caches", false, "let CDK's handler keep Python's compiled modules between runs, which Lambda does not")
	memoryList  = flag.String("memory-jobs", "deployments,crds,configmaps,revisions,records,refusals,releases,chart-sizes,retries,platform,scaling", "what the memory suite runs")
	percent     = flag.Int("memory-percent", 100, "how much of each job the memory suite runs")
	verbose     = flag.Bool("v", false, "list every request")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if flag.NArg() > 0 || *apps < 1 || *rounds < 1 || *percent < 1 {
		log.Fatal("bench takes only flags, and -apps, -rounds and -memory-percent must be at least 1")
	}
	contestants := maps.Clone(appliers)
	maps.Copy(contestants, installers)
	chosenSuites, entries := choose("suite", *suiteList, suites), choose("contestant", *entryList, contestants)

	dir, remove, err := testbed.TempDir()
	testbed.ExitOn(err)
	defer remove()

	fmt.Printf("%s/%s, %d cores, %v round trip, median of %d\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *roundTrip, *rounds)
	programs := &programs{dir: dir, built: map[string]string{}}
	for _, name := range chosenSuites {
		suites[name](programs, entries)
	}
}

func choose[V any](what, list string, known map[string]V) []string {
	names := strings.Split(list, ",")
	for _, name := range names {
		if _, ok := known[name]; !ok {
			log.Fatalf("unknown %s %q: choose from %s", what, name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return names
}

// among returns the entries that take part in a suite.
func among(entries []string, contestants map[string]contestant) []string {
	return slices.DeleteFunc(slices.Clone(entries), func(name string) bool { return contestants[name] == nil })
}
