package kube

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

// Owner returns the metadata of the object that an owner reference in a namespace names, or nil if there is none with that uid.
func (c *Client) Owner(ctx context.Context, namespace string, ref metav1.OwnerReference) (*Live, error) {
	at, err := c.Locate(ctx, object.Ref{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: namespace, Name: ref.Name})
	if errors.Is(err, ErrNotServed) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	owner, err := c.GetMetadata(ctx, at)
	if owner == nil || owner.UID != ref.UID {
		return nil, err
	}
	return owner, nil
}

// ClaimOwners names, by the uid of each object that owns a claim however indirectly, one such claim.
// With no namespace it looks in all. It returns what it could find beside an error.
func (c *Client) ClaimOwners(ctx context.Context, namespace string) (map[types.UID]string, error) {
	owned := map[types.UID]string{}
	claims, fault := c.List(ctx, Claims.At(namespace, ""), Query{MetadataOnly: true})
	var climb func(from *Live, claim *Live)
	climb = func(from *Live, claim *Live) {
		for _, ref := range from.OwnerReferences {
			// A pod's claim is an ephemeral volume, which is meant to go with it.
			if owned[ref.UID] != "" || ref.APIVersion == "v1" && ref.Kind == kinds.Pod.Kind {
				continue
			}
			owned[ref.UID] = claim.Name
			if owner, err := c.Owner(ctx, claim.Namespace, ref); err != nil {
				fault = err
			} else if owner != nil {
				climb(owner, claim)
			}
		}
	}
	for _, claim := range claims {
		climb(claim, claim)
	}
	return owned, fault
}
