package store

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/release"
)

// Apply is ApplyIf with no guard.
func (s *Store) Apply(ctx context.Context, changes ...api.Change) ([]api.Object, error) {
	return s.ApplyIf(ctx, nil, changes...)
}

// ApplyIf makes users' changes, all or none, and returns the objects as stored
// (nil for a delete). Rules that span objects are checked on the outcome, so
// the order of the changes does not matter.
func (s *Store) ApplyIf(ctx context.Context, guard Guard, changes ...api.Change) ([]api.Object, error) {
	if len(changes) > api.MaxBatch {
		return nil, api.Errorf(api.ErrorSizeLimitExceeded, "a batch holds at most %d changes, not %d", api.MaxBatch, len(changes))
	}
	if err := Validate(changes); err != nil {
		return nil, err
	}
	var stored []api.Object
	_, err := s.update(ctx, expectedPaths(changes), func(tx *Tx) (err error) {
		if stored, err = tx.apply(changes); err != nil {
			return err
		}
		return guard.check(tx)
	})
	return stored, err
}

// Check returns the error that ApplyIf would, for any number of changes.
func (s *Store) Check(ctx context.Context, guard Guard, changes ...api.Change) error {
	if err := Validate(changes); err != nil {
		return err
	}
	tx, err := s.begin(ctx, expectedPaths(changes))
	if err == nil {
		tx.dryRun = true
		_, err = tx.apply(changes)
	}
	if err != nil {
		return err
	}
	return guard.check(tx)
}

// Validate fills in defaults, and checks what it can without reading the store.
func Validate(changes []api.Change) error {
	seen := map[api.Key]bool{}
	for _, change := range changes {
		change.Object.SetDefaults()
		key := api.KeyOf(change.Object)
		var err error
		switch change.Action {
		case api.ActionCreate, api.ActionUpdate:
			err = validate(change.Object)
		case api.ActionDelete:
			err = key.Validate()
		default:
			err = api.Errorf(api.ErrorInvalidArgument, "the action must be create, update or delete, not %.40q", change.Action)
		}
		if err == nil && seen[key] {
			err = api.Errorf(api.ErrorInvalidArgument, "it is changed twice in one batch")
		}
		if err != nil {
			return Blame(key, err)
		}
		seen[key] = true
	}
	return nil
}

// validate also refuses a kind that is not in api's registry, which is what asks for its rules.
func validate(o api.Object) error {
	if !slices.Contains(kinds, o.Kind()) {
		return api.Errorf(api.ErrorInvalidArgument, "its kind is not one of %v", kinds)
	}
	return o.Validate()
}

// Blame says which object an error is about.
func Blame(key api.Key, err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	cause := api.AsError(err)
	return objectError(key, cause.Code, "%.240s: %s", key, cause.Message)
}

func objectError(key api.Key, code api.ErrorCode, format string, args ...any) error {
	fault := api.AsError(api.Errorf(code, format, args...))
	fault.Object = &key
	return fault
}

func expectedPaths(changes []api.Change) []string {
	var paths []string
	for _, change := range changes {
		paths = append(paths, objectPath(api.KeyOf(change.Object)))
		if change.Action == api.ActionDelete {
			continue
		}
		for _, key := range change.Object.References() {
			paths = append(paths, objectPath(key))
		}
		if route, ok := change.Object.(*api.Route); ok {
			paths = append(paths, patternPath(route))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// step is one change, with the object before and after it. Either may be nil.
type step struct {
	key           api.Key
	before, after api.Object
}

func (tx *Tx) apply(changes []api.Change) ([]api.Object, error) {
	stored := make([]api.Object, len(changes))
	var steps []step
	for i, change := range changes {
		s, err := tx.plan(change)
		if err != nil {
			return nil, err
		}
		stored[i] = s.after
		if s.after != s.before {
			steps = append(steps, s)
			tx.take(s)
		}
	}
	if err := tx.movePatterns(steps); err != nil {
		return nil, err
	}
	if err := tx.dropUnusedPrivatePackages(steps); err != nil {
		return nil, err
	}
	for _, s := range steps {
		if err := tx.checkReferences(s); err != nil {
			return nil, err
		}
	}
	return stored, nil
}

func (tx *Tx) take(s step) {
	if s.after == nil {
		tx.remove(objectPath(s.key))
	} else {
		tx.write(objectPath(s.key), s.after)
	}
	tx.moveReferences(s.key, references(s.before), references(s.after))
}

func (tx *Tx) plan(change api.Change) (step, error) {
	key := api.KeyOf(change.Object)
	before, err := tx.find(key)
	s := step{key: key, before: before}
	expected := change.Object.Meta().ResourceVersion
	switch {
	case err != nil:
		return s, err
	case change.Action == api.ActionCreate:
		if before != nil {
			return s, objectError(key, api.ErrorNameExists, "%s", key)
		}
	case before == nil && builtin(key) != nil:
		return s, objectError(key, api.ErrorInvalidArgument, "%s is built in; to change it, create an environment of that name", key)
	case before == nil:
		return s, objectError(key, api.ErrorNotFound, "%s", key)
	case expected == 0 && change.Action == api.ActionUpdate:
		return s, objectError(key, api.ErrorInvalidArgument, "%s: an update needs the current metadata.resource_version", key)
	case expected != 0 && expected != before.Meta().ResourceVersion:
		return s, objectError(key, api.ErrorConflict, "%s was changed by someone else: its resource version is %d, not %d", key, before.Meta().ResourceVersion, expected)
	}
	if change.Action != api.ActionDelete {
		s.after, err = tx.successor(before, change.Object)
	}
	return s, err
}

// successor returns what to store for a wanted object: before itself, if nothing would change.
func (tx *Tx) successor(before, wanted api.Object) (api.Object, error) {
	spec := encode(api.SpecOf(wanted))
	if before != nil && before.Meta().Project == wanted.Meta().Project && before.Meta().Folder == wanted.Meta().Folder &&
		bytes.Equal(spec, encode(api.SpecOf(before))) {
		return before, nil
	}
	after := wanted.Kind().New()
	if err := decode("", spec, api.SpecOf(after)); err != nil {
		return nil, err
	}
	meta, now := after.Meta(), time.Now().UTC().Truncate(time.Millisecond)
	*meta = *wanted.Meta()
	meta.UID, meta.CreatedAt, meta.UpdatedAt, meta.ResourceVersion = uuid.NewString(), now, now, tx.revision()
	if before != nil {
		meta.UID, meta.CreatedAt = before.Meta().UID, before.Meta().CreatedAt
		after.InheritStatus(before)
	}
	if p, ok := after.(*api.Package); ok {
		old, _ := before.(*api.Package)
		p.Status = release.PackageStatus(old, &p.Spec, uuid.NewString())
	}
	return after, nil
}
