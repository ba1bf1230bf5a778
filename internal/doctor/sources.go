package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/source/unread"
	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// plan does without the secrets that cannot be read, so that one fault hides no other. It returns nil if there is no sound bundle.
func (c *checkup) plan(ctx context.Context) *applier.Plan {
	var (
		values, missing map[string]string
		lacksSource     atomic.Bool
	)
	together(
		func() { values, missing = c.readSecrets(ctx) },
		func() {
			each(c.Sources, func(source Source) {
				if !c.note("source "+source.Name, "", source.Open(ctx)) {
					lacksSource.Store(true)
				}
			})
		},
	)
	if c.Bundle == nil || lacksSource.Load() {
		return nil
	}
	var plan *applier.Plan
	b, err := c.Bundle(ctx)
	if err == nil {
		b.Secrets, b.SecretReferences, b.UnreadSecrets = values, c.Secrets, missing
		plan, err = applier.NewPlan(b)
	}
	if err != nil {
		c.note(bundleCheck, "", err)
		return nil
	}
	detail := words.Counted(len(plan.Parsed().Objects), "object")
	if skipped := len(plan.Parsed().Skipped); skipped > 0 {
		detail += ", and " + words.Counted(skipped, "skipped file") + " that no check covers"
	}
	c.note(bundleCheck, detail, nil)
	return plan
}

func (c *checkup) readSecrets(ctx context.Context) (values, missing map[string]string) {
	ctx, stop := context.WithTimeout(ctx, callLimit)
	defer stop()
	values, missing = map[string]string{}, map[string]string{}
	var mutex sync.Mutex
	each(slices.Collect(maps.Keys(c.Secrets)), func(token string) {
		var read, pinned map[string]string
		account, err := c.Account()
		if err == nil {
			read, pinned, err = account.WithoutRetries().Secrets(ctx, map[string]string{token: c.Secrets[token]})
		}
		mutex.Lock()
		defer mutex.Unlock()
		if c.note("secret "+token, pinned[token], err) {
			values[token] = read[token]
		} else {
			missing[token] = "it could not be read"
		}
	})
	return values, missing
}

// fetchCharts downloads each chart that the bundle does not hold, since a registry may show what it will not give. It reports whether all came.
func (c *checkup) fetchCharts(ctx context.Context, plan *bundle.Plan) bool {
	mask, remote := plan.Masker(), map[string]*bundle.Object{}
	for _, o := range plan.Objects {
		if o.Release != nil && o.Release.Archive == nil {
			remote[mask("chart of "+o.Namespace+"/"+o.Name)] = o
		}
	}
	checks := slices.Sorted(maps.Keys(remote))
	c.mutex.Lock()
	c.expect(c.index(recordCheck), checks...)
	c.mutex.Unlock()

	var fetched atomic.Int32
	each(checks, func(check string) {
		spec := remote[check].Release
		source := rendering.SourceOf(spec)
		for token := range c.Secrets {
			if strings.Contains(spec.Username+spec.Password, unread.StandIn(token)) {
				return
			}
		}
		var (
			archive chart.Archive
			err     error
		)
		if spec.LockedVersion == "" {
			archive, err = c.charts.Fetch(ctx, source)
		} else {
			archive, err = c.charts.FetchExactly(ctx, source, chart.ResolvedVersion{Version: spec.LockedVersion, Digest: spec.LockedDigest})
			err = rendering.AgainstLock(err, remote[check])
		}
		if err != nil {
			err = object.ClassOf(err).Errorf("%s", mask(err.Error()))
		}
		if c.note(check, mask(source.String()+" "+archive.Version), err) {
			fetched.Add(1)
		}
	})
	return int(fetched.Load()) == len(checks)
}
