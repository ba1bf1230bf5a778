// Package ownership decides what a set is to an object: what it may do to it,
// and what happens when it lets go. It uses no network. In doubt an object is
// kept, since an orphan is the cheaper mistake.
//
//	the live object                            the set is its  may replace  when it lets go
//	absent, the set's own, or adoptable        owner           yes          deleted, if no other set lists it
//	another set's; the manifest is complete    co-owner        yes          the same; else its changes are undone
//	its owner has left; complete, or adopt on  owner           yes          as an owner
//	its release, one of the set's, lets it go  owner           yes          as an owner
//	anything else                              patcher         no           kept, unless its owner handed it on
//
// Where a set would be a co-owner or a patcher, a release is refused.
package ownership

import (
	"slices"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

// The roles, as the record stores them.
const (
	Owner   = inventory.Owner
	CoOwner = inventory.CoOwner
	Patcher = inventory.Patcher
)

// Facts are what a set knows of one object.
type Facts struct {
	// Keys are the set's key and then those it had before its record moved. A bundle with no name has only "".
	Keys []string
	// Owner is in whose name the set applies the object.
	Owner marks.Owner
	// Custody is asked only about an object that names another release.
	Custody Custody
	// Live is nil if the object does not exist.
	Live *kube.Live
	// Recorded is the set's entry from its last run, if it has one.
	Recorded inventory.Entry
	// Others are the other sets that list the object.
	Others []inventory.Listing
}

// Manifest is what a set wants of an object.
type Manifest struct {
	Name string
	// Body is decoded only when a rule needs it.
	Body        func() map[string]any
	Annotations marks.Annotations
	Adopt       bool
	// MayBeUndone marks a stack's request that completes a patch, and its rollback. An owner would lose all that the patch lacks.
	MayBeUndone bool
	// DropsTheRest means that the write removes what the last manifest named and this one does not, so it is complete.
	DropsTheRest bool
	// WasListed means that the object has been its owner's before, as on a way back.
	WasListed bool
	// GoesBack means that the manifest is an earlier one, whose object may have passed through other hands since.
	GoesBack bool
	// WasInstalled means that the owner, a release, exists.
	WasInstalled bool
	// CreateOnly means that a shared object which exists is left as it is.
	CreateOnly bool
	// TakesKept means that the owner, a release, has no adopt to turn on, and takes what another has left.
	TakesKept bool
	// IsPatched means that the bundle has a second manifest of the object, in the set's own name.
	IsPatched bool
}

// Ownership is a set's role towards an object, and what follows from it for a write.
type Ownership struct {
	Role    inventory.Role
	Manager string
	// Origin is how the object came to be some set's, or "" if it is none's.
	Origin string
	// TakesOver means that the write makes the set the object's owner.
	TakesOver bool
	// Absorbs are the managers whose fields become the set's, and so leave with the manifest.
	Absorbs []string
	// Supersedes are the managers that give up the fields which the manifest names.
	Supersedes []string
	// Omits is a part of another set's object that the manifest lacks, which makes the set a patcher.
	Omits string
	// OwnerLeft means that the set which defined the object no longer lists it.
	OwnerLeft bool
	// SavesValues means that what a write overwrites can come back only from the record. A release has its revisions for that.
	SavesValues bool

	// Annotations are an owner's ownership metadata. One that is "" is removed when the object is taken over.
	Annotations marks.Annotations
	// Refusal says why the object may not be written, and LeftTo whose it stays without that being a failure.
	Refusal, LeftTo string
}

// MayOverwrite reports whether the manifest can stand for the whole object, to replace or recreate it.
func (s Ownership) MayOverwrite() bool { return s.Role != Patcher }

// Decide returns a set's ownership of an object.
func Decide(f Facts, m Manifest) Ownership {
	if f.Live == nil {
		return f.asOwner(Ownership{Origin: marks.Created})
	}
	if !f.Owner.IsSet() {
		return f.decideForRelease(m)
	}
	origin := f.origin()
	switch {
	case f.Custody == Relinquished && CanStandFor(f.Live, m):
		return f.asOwner(Ownership{Origin: releasesOrigin(f.Live), TakesOver: true, Absorbs: []string{marks.HelmManager}})
	case f.Custody == Held, f.Custody == Relinquished:
		return f.asGuest(Ownership{Role: Patcher})
	case origin == marks.Adopted && (IsStock(f.Live) || lacksRequiredField(f.Live, m)): // no adoption should have passed
		return f.asGuest(Ownership{Role: Patcher})
	case origin != "" && f.isHolder():
		return f.asOwner(Ownership{Origin: origin})
	case origin == "" && m.Adopt && IsAdoptable(f.Live) && !isPatch(f.Live, m):
		return f.asOwner(Ownership{Origin: marks.Adopted, TakesOver: true, Absorbs: EarlierTools})
	case origin == "":
		return f.asGuest(Ownership{Role: Patcher})
	}

	s := Ownership{Role: Patcher, Origin: origin, OwnerLeft: !f.isListedBy(f.holder())}
	if isDeclaredPatch(m) {
		return f.asGuest(s)
	}
	// After one rename the object is its heir's, and a second rename may yet be rolled back.
	s.OwnerLeft = s.OwnerLeft && (f.Recorded.Name != "" && !f.Recorded.Unconfirmed || !f.hasOtherOwner())
	if !m.DropsTheRest {
		s.Omits = f.omittedPart(m.Body())
	}
	switch {
	case s.OwnerLeft && (s.Omits == "" && !m.MayBeUndone || m.Adopt && !isPatch(f.Live, m)):
		return f.asOwner(Ownership{Origin: origin, TakesOver: true})
	case s.Omits == "":
		s.Role = CoOwner
	}
	return f.asGuest(s)
}

// Leaving returns the ownership in which a set takes its changes back.
func Leaving(f Facts, wroteAsGuest bool) Ownership {
	if origin := f.origin(); origin != "" && f.isHolder() && !wroteAsGuest {
		return Ownership{Role: Owner, Manager: marks.OwnerManager, Origin: origin, Annotations: f.metadata(origin), SavesValues: true}
	}
	return f.asGuest(Ownership{Role: Patcher})
}

// Creating returns the ownership of an object that is created, or created anew with the origin of its predecessor.
func Creating(keys []string, owner marks.Owner, origin string) Ownership {
	return Facts{Keys: keys, Owner: owner}.asOwner(Ownership{Origin: origin})
}

// metadata returns the annotations by which the owner knows the object again.
func (f Facts) metadata(origin string) marks.Annotations {
	annotations := f.Owner.Annotations()
	switch {
	case f.Owner.IsSet():
		annotations[marks.Origin], annotations[marks.Holder] = origin, f.Keys[0]
	case origin == marks.Adopted:
		annotations[marks.Inherited] = "true"
	}
	return annotations
}

func (f Facts) asOwner(s Ownership) Ownership {
	s.Role, s.Manager, s.Absorbs, s.Annotations = Owner, f.Owner.Manager(), slices.Clone(s.Absorbs), f.metadata(s.Origin)
	s.SavesValues = f.Owner.IsSet()
	if s.TakesOver && (f.Custody == Relinquished || !f.Owner.IsSet()) {
		for _, key := range []string{marks.Origin, marks.Holder, marks.ReleaseName, marks.ReleaseNamespace, marks.Inherited, marks.ChartOf} {
			if _, isOwn := s.Annotations[key]; !isOwn {
				s.Annotations[key] = ""
			}
		}
	}
	if f.Live == nil || !f.Owner.IsSet() { // the patches of a release's object stay their sets'
		return s
	}
	for _, entry := range f.Live.ManagedFields {
		switch key, isGuest := marks.GuestOf(entry.Manager); {
		// A set that has left would pin its fields for ever.
		case isGuest && (slices.Contains(f.Keys, key) || key != "" && !f.isListedBy(key)):
			s.Absorbs = append(s.Absorbs, entry.Manager)
		// So would the tool that restored the object from a backup.
		case entry.Manager != marks.OwnerManager && ownsOrigin(entry):
			s.Supersedes = append(s.Supersedes, entry.Manager)
		}
	}
	return s
}

func (f Facts) asGuest(s Ownership) Ownership {
	s.Manager, s.SavesValues = marks.GuestManager(f.Keys[0]), true
	for _, entry := range f.Live.ManagedFields {
		if entry.Manager != s.Manager && slices.Contains(f.guestManagers(), entry.Manager) {
			s.Absorbs = append(s.Absorbs, entry.Manager)
		}
	}
	return s
}

func (f Facts) guestManagers() (managers []string) {
	for _, key := range f.Keys {
		managers = append(managers, marks.GuestManager(key))
	}
	return managers
}

func (f Facts) hasOtherOwner() bool {
	return slices.ContainsFunc(f.Others, func(other inventory.Listing) bool { return other.Role != Patcher })
}

func (f Facts) isListedBy(key string) bool {
	return slices.ContainsFunc(f.Others, func(other inventory.Listing) bool { return other.Key == key })
}
