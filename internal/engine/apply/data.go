package apply

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// DataFinder says what deleting an object would lose. It looks at the claims of each namespace once.
type DataFinder struct {
	client      *kube.Client
	byNamespace sync.Map // namespace -> claimOwners
}

type claimOwners = func() (map[types.UID]string, error)

// NewDataFinder returns a finder that has seen nothing yet.
func NewDataFinder(client *kube.Client) *DataFinder { return &DataFinder{client: client} }

// Of returns what ownership.Data does, with the claims that the object owns taken into account.
func (f *DataFinder) Of(ctx context.Context, live *kube.Live) (string, error) {
	builtIn := kinds.BuiltIn(live.GroupKind())
	if data := ownership.Data(live, ""); data != "" || builtIn && live.Namespace == "" {
		return data, nil
	}
	once, _ := f.byNamespace.LoadOrStore(live.Namespace, sync.OnceValues(func() (map[types.UID]string, error) {
		return f.client.ClaimOwners(ctx, live.Namespace)
	}))
	owned, err := once.(claimOwners)()
	switch data := ownership.Data(live, owned[live.UID]); {
	case data != "" || err == nil:
		return data, nil
	case !kube.IsForbidden(err):
		return "", err
	case builtIn: // only operators make claims belong to an object
		return "", nil
	default:
		return "any claim that it owns, which eksapply may not look for (" + err.Error() + ")", nil
	}
}
