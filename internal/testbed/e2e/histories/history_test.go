package histories_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/handler"
)

// A caller is who deploys a history's app.
type caller string

const task, stack, cdk caller = "task", "stack", "CDK"

// A history is what befalls one app in its namespace.
type history struct {
	*testing.T
	bed
	random     *rand.Rand
	ns         string
	app        app
	caller     caller
	proxy      *testbed.Proxy
	repository *testbed.ChartRepository
	function   *handler.Handler
	responses  *testbed.Responses

	// live is the wish that the cluster has been left with, and settled is false while a task's failure stands.
	live    wish
	settled bool
	// renames counts the names that the set has had, and nudges the requests, no two of which are quite alike.
	renames, nudges int
	adopt           bool
	everySet        []string
	// revisions are the good ones of a task's set.
	revisions map[int]wish
	resources []resource
	delivered []event

	// data is what must not be lost, by object.
	data                 map[string]string
	hasWidget, isRotated bool
	// pods are those that the last check saw.
	pods sets.Set[types.UID]
	// token is the secret replacement, and secrets has it and every password.
	token   string
	secrets sets.Set[string]
	outputs transcript
}

func choose[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func (h *history) oneIn(n int) bool { return h.random.IntN(n) == 0 }

func (h *history) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func newHistory(t *testing.T, b bed, seed uint64) *history {
	h := &history{
		T: t, bed: b, random: rand.New(rand.NewPCG(seed, 0)), ns: b.Namespace(t), proxy: b.Proxy(t), responses: b.aws.ResponseURL(),
		repository: testbed.StartChartRepository(t, testbed.ChartServerOptions{}), token: fmt.Sprint("Tr0ub4dor-", seed, "-and-3"),
		settled: true, revisions: map[int]wish{}, data: map[string]string{},
	}
	h.caller, h.secrets, h.function = choose(h.random, task, stack, cdk), sets.New(h.token), h.newFunction()
	h.app = app{password: choose(h.random, "looked up", "rolled", "hook"), claimTemplate: h.oneIn(2), crdFolder: h.oneIn(2), atomic: h.oneIn(5)}
	h.repository.Add(h.app.chart(h.ns, 1))
	h.repository.Add(h.app.chart(h.ns, 2))
	b.aws.AddCluster(testbed.Region, h.ns, h.proxy.Config())
	b.aws.SetParameter("/"+h.ns+"/token", h.token)
	t.Logf("%s deploys %+v in %s", h.caller, h.app, h.ns)
	return h
}

func (h *history) play() {
	const steps = 6
	for range steps {
		switch move := h.random.IntN(12); {
		case h.live == wish{} || move > 5 || !h.settled && move > 2:
			h.deploy(h.nextWish(), h.nextAttempt())
		case move == 0:
			h.deploy(wish{}, attempt{dies: h.oneIn(2)})
		case h.caller == task && (move == 1 || !h.settled):
			h.rollBack()
		case move == 2:
			h.rename()
		case move == 3 && h.live.release != "" && h.caller != cdk: // which would leave the old release running
			h.renameRelease()
		default:
			h.editByHand()
		}
		if h.oneIn(3) {
			h.redeliver()
		}
	}
	h.deploy(wish{}, attempt{})
}

func (h *history) nextWish() wish {
	w := h.live
	vary := func(field *string, options ...string) {
		if w == (wish{}) || h.oneIn(2) {
			*field = choose(h.random, options...)
		}
	}
	w.version, w.database, w.files = choose(h.random, 1, 2, 2, max(w.version, 1)), !h.oneIn(4), h.oneIn(2)
	w.release, w.config = choose(h.random, "", cmp.Or(w.release, "web"), cmp.Or(w.release, "web"), cmp.Or(w.release, "web"), cmp.Or(w.release, "web")), cmp.Or(w.config, "config-a")
	w.tag, w.hook = choose(h.random, "one", "two", "three"), choose(h.random, "", "", "", "", "ok", "fail")
	vary(&w.config, "config-a", "config-b")
	vary(&w.plain, "", "one", "two")
	if h.caller == cdk {
		vary(&w.patch, "", "+one", "+two")
	}
	vary(&w.moved, "", "manifests", "chart")
	w.stuck = !h.app.atomic && h.oneIn(4) // which would wait it out
	return w
}

// An attempt is how a deployment goes.
type attempt struct {
	// dies kills it. failsLate fails it once it has applied everything, and failsElsewhere has another resource fail its stack.
	dies, failsLate, failsElsewhere bool
	rollsBack                       bool
	// onEnd, if set, hears of the apply's end, before any way back.
	onEnd func(failure error)
}

func (a attempt) ended(failure error) {
	if a.onEnd != nil {
		a.onEnd(failure)
	}
}

func (h *history) nextAttempt() attempt {
	how := attempt{dies: h.oneIn(4), failsLate: h.caller != cdk && h.oneIn(6), failsElsewhere: h.caller != task && h.oneIn(6)}
	how.rollsBack = h.caller == task && !how.dies && h.settled && len(h.revisions) > 0 && h.oneIn(3)
	return how
}

var errKilled, errElsewhere = errors.New("it was killed"), errors.New("another resource has failed")

func isRefusal(err error) bool { return strings.Contains(err.Error(), "nothing was changed") }

// anyPrune is a MaxPrune that no history reaches.
const anyPrune = 100

// fields are those of a task or a custom resource.
func (h *history) fields(w wish, fails bool) event {
	fields := event{
		"Manifest": h.bundle(w), "Namespace": h.ns, "SecretReplacements": event{secretToken: "ssm:/" + h.ns + "/token"},
		"Adopt": h.adopt, "History": 20, "MaxPrune": anyPrune, "DeploymentToken": fmt.Sprint(h.nudges),
	}
	if fails { // an output of a secret fails at once, where a missing one would use up the wait
		fields["Outputs"] = event{"Never": event{"Kind": "ConfigMap", "Name": "login", "JsonPath": ".data.token"}}
	}
	return fields
}

func (h *history) setName() string {
	if h.caller == task {
		return fmt.Sprint(h.ns, "-", h.renames)
	}
	return fmt.Sprint(h.stackID(), "/App", h.renames)
}

func (h *history) noteSet(name string) {
	if !slices.Contains(h.everySet, name) {
		h.everySet = append(h.everySet, name)
	}
}

// sets returns those that have manifests or a chart now.
func (h *history) sets() (names []string) {
	if h.caller == task && h.live != (wish{}) {
		return []string{h.setName()}
	}
	for _, r := range h.resources {
		if !strings.HasSuffix(r.kind, "Patch") && !strings.HasSuffix(r.kind, "Value") {
			names = append(names, h.stackID()+"/"+r.logicalID)
		}
	}
	return names
}

// deploy asks for a wish, and reports whether the cluster has been left with it.
func (h *history) deploy(w wish, how attempt) bool {
	h.Helper()
	how.rollsBack = how.rollsBack && !w.stuck && !h.live.stuck // which would wait them out
	h.Logf("deploy %+v, %+v", w, how)
	h.nudges++
	isDoomed := how.failsLate || w.release != "" && w.hook == "fail"
	if h.caller != cdk && w != (wish{}) && !how.dies && !isDoomed {
		f := h.foretell(h.setName(), w)
		how.onEnd = func(failure error) { h.checkForecast(f, failure) }
	}
	var failure error
	if h.caller == task {
		failure = h.deployTask(w, how)
	} else {
		failure = h.deployStack(h.template(w, how.failsLate), how)
	}
	if failure == nil && isDoomed {
		h.broken("success", "a hook or an output has failed, and the request has not")
	}
	if failure == nil {
		h.arrive("success", w)
		return true
	}
	h.judgeFailure(failure, w, isDoomed)
	if h.caller != task || how.rollsBack || h.settled && isRefusal(failure) {
		h.arrive("way back", h.live)
	} else {
		h.settled = false
		h.checkAlways()
	}
	return false
}

// judgeFailure wants a reason for it, and does what a refusal advises.
func (h *history) judgeFailure(failure error, w wish, isDoomed bool) {
	h.Helper()
	switch message := failure.Error(); {
	case errors.Is(failure, errKilled), errors.Is(failure, errElsewhere):
	case strings.Contains(message, "would erase") && h.hasWidget && w.version == 1:
	case strings.Contains(message, "turn adopt on") && !h.adopt && h.caller != cdk: // a release has left data under another name
		h.adopt = true
	case !isDoomed || isRefusal(failure):
		h.broken("success", "nothing stood in the way, but: %v", failure)
	}
}

// arrive checks a state that the function has said it reached.
func (h *history) arrive(promise string, w wish) {
	h.Helper()
	h.live, h.settled = w, true
	h.checkState(promise, w)
	h.checkDrift(false)
}
