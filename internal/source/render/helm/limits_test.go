package helm

import (
	"context"
	"testing"
	"time"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestAChartIsStoppedAtEachLimit(t *testing.T) {
	const loop = `{{ range 1000000 }}{{ range 1000000 }}{{ end }}{{ end }}`
	workers := workersAt(t, cluster.Config())
	renderText := func(ctx context.Context, template string) error {
		_, err := workers.Render(ctx, jobOf(map[string]string{"templates/a.yaml": template}))
		return err
	}
	workers.share, workers.bytes = 160<<20, 320<<20
	if err := renderText(t.Context(), `{{ $a := repeat 200000000 "a" }}# {{ range 20 }}{{ contains "b" $a }}{{ end }}`); err != nil {
		t.Errorf("a chart that needs more than its share got no second try: %v", err)
	}
	wantError(t, renderText(t.Context(), `{{ $a := "a" }}{{ range 30 }}{{ $a = print $a $a }}{{ end }}`+loop), object.InvalidInput, "more than 320 MiB to render")
	wantError(t, renderText(t.Context(), `# {{ repeat 33554432 "a" }}`), object.InvalidInput, "more than the limit of 32 MiB")
	wantError(t, renderText(t.Context(), `# {{ randBytes 900000 }}`), object.InvalidInput, "a Secret of at most 1 MiB")
	_, err := workers.Render(t.Context(), jobOf(map[string]string{"templates/NOTES.txt": `{{ randBytes 900000 }}`}))
	wantError(t, err, object.InvalidInput, "a Secret of at most 1 MiB")

	soon, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	wantError(t, renderText(soon, loop), object.Unavailable, "not rendered, since time ran out")
	workers.time = time.Second
	wantError(t, renderText(t.Context(), loop), object.InvalidInput, "more than 1s to render")
}
