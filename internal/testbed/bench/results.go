package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
)

type sample struct {
	elapsed time.Duration
	// peakKiB includes the processes that the contestant starts.
	peakKiB int
	// own and server are the processor time of the contestant and of the control plane.
	own, server time.Duration
}

// A result is how one contestant did in one scenario.
type result struct {
	scenario, name string
	samples        []sample
	requests       []testbed.Request
	untimed        sample
}

func (r *rig) result(scenario, name string) *result {
	i := slices.IndexFunc(r.results, func(x *result) bool { return x.scenario == scenario && x.name == name })
	if i >= 0 {
		return r.results[i]
	}
	r.results = append(r.results, &result{scenario: scenario, name: name})
	return r.results[len(r.results)-1]
}

// seconds returns the least, the median and the most of a time.
func (x *result) seconds(of func(sample) time.Duration) (low, median, high float64) {
	sorted := slices.SortedFunc(slices.Values(x.samples), func(a, b sample) int { return cmp.Compare(of(a), of(b)) })
	at := func(i int) float64 { return of(sorted[i]).Seconds() }
	n := len(sorted)
	return at(0), (at((n-1)/2) + at(n/2)) / 2, at(n - 1)
}

func elapsed(s sample) time.Duration { return s.elapsed }

func (x *result) writes() (n int) {
	for _, request := range x.requests {
		if request.IsWrite() {
			n++
		}
	}
	return n
}

func (x *result) memory() string {
	peak := slices.MaxFunc(x.samples, func(a, b sample) int { return cmp.Compare(a.peakKiB, b.peakKiB) }).peakKiB
	if peak = max(peak, x.untimed.peakKiB); peak == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f MiB", float64(peak)/1024)
}

// print shows the results by scenario, with each speed as a multiple of the baseline's.
func (r *rig) print(title, baseline string) {
	var scenarios []string
	baselines := map[string]float64{}
	for _, x := range r.results {
		if !slices.Contains(scenarios, x.scenario) {
			scenarios = append(scenarios, x.scenario)
		}
		if x.name == baseline {
			_, baselines[x.scenario], _ = x.seconds(elapsed)
		}
	}
	slices.SortStableFunc(r.results, func(a, b *result) int {
		return slices.Index(scenarios, a.scenario) - slices.Index(scenarios, b.scenario)
	})

	state := "on"
	if r.options.NoControllers {
		state = "off"
	}
	fmt.Printf("\n%s, controllers %s\n\n", title, state)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\t\ttime\trange\tspeed (%s = 1)\trequests\twrites\tpeak memory\town CPU\tserver CPU\n", baseline)
	for _, x := range r.results {
		low, median, high := x.seconds(elapsed)
		_, own, _ := x.seconds(func(s sample) time.Duration { return s.own })
		_, server, _ := x.seconds(func(s sample) time.Duration { return s.server })
		speed := "-"
		if base, ok := baselines[x.scenario]; ok {
			speed = fmt.Sprintf("%.1f", base/median)
		}
		fmt.Fprintf(table, "%s\t%s\t%.3f s\t%.3f-%.3f\t%s\t%d\t%d\t%s\t%.2f s\t%.2f s\n",
			x.scenario, x.name, median, low, high, speed, len(x.requests), x.writes(), x.memory(), own, server)
	}
	testbed.ExitOn(table.Flush())

	if *verbose {
		for _, x := range r.results {
			fmt.Printf("\n%s, %s\n", x.scenario, x.name)
			for _, request := range x.requests {
				fmt.Println(" ", request)
			}
		}
	}
}
