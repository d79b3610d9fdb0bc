package deliver

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/api"
)

// Ref names one message of the waiting calls.
type Ref struct {
	Namespace, Function, ID string
	sequence                uint64
}

// Replaces reports whether r is a later message for the same call.
func (r Ref) Replaces(old Ref) bool { return r.sequence > old.sequence }

// Enqueue stores a call for the leader to make. The error is api.ErrorConflict if it is waiting already.
func (s *Store) Enqueue(ctx context.Context, call *Call) error {
	return s.use(ctx, func(all *streamSet) error {
		queued := api.Errorf(api.ErrorConflict, "invocation %s is queued already", call.ID)
		// An event that comes again may have gone to another function of a split, and has parts of other names.
		if call.Trigger != nil {
			if earlier, err := all.get(ctx, callStream, call.Namespace, "*", call.ID); err != nil {
				return err
			} else if earlier != nil {
				return queued
			}
		}
		err := s.backlog.admit(ctx, all.js, call)
		if err == nil {
			err = all.add(ctx, callStream, *call, jetstream.WithExpectLastSequencePerSubject(0))
		}
		switch {
		case isFull(err):
			return api.Errorf(api.ErrorTooManyRequests, "there is no room for more waiting calls: %v", err)
		case isOutdated(err):
			return queued
		}
		return err
	})
}

// EnqueueEvent also succeeds for an event that has come again, and is stored already.
func (s *Store) EnqueueEvent(ctx context.Context, event *Call) error {
	if err := s.Enqueue(ctx, event); !api.HasCode(err, api.ErrorConflict) {
		return err
	}
	return nil
}

// Load returns a waiting call with its latest progress, or nil if it is gone.
func (s *Store) Load(ctx context.Context, ref Ref) (call *Call, err error) {
	err = s.use(ctx, func(all *streamSet) error {
		stream, err := all.stream(ctx, callStream)
		if err != nil {
			return err
		}
		if call, err = all.get(ctx, callStream, ref.Namespace, ref.Function, ref.ID); err != nil {
			return err
		}
		if call == nil {
			// A follower can announce a call that the leader has yet to apply.
			if stream.CachedInfo().State.LastSeq < ref.sequence {
				return ErrBehind
			}
			return nil
		}
		if call.Record, err = all.progress(ctx, call.Record); err != nil || call.Ended() {
			return err
		}
		return all.getParts(ctx, callStream, call)
	})
	return call, err
}

// ErrBehind means that it is too early to say whether a call is gone.
var ErrBehind = api.Errorf(api.ErrorConflict, "the stream of waiting calls has not come as far as this one")

// Waiting reports whether a call is stored and has not ended.
func (s *Store) Waiting(ctx context.Context, namespace, id string) (waiting bool, err error) {
	err = s.use(ctx, func(all *streamSet) error {
		call, err := all.get(ctx, callStream, namespace, "*", id)
		waiting = call != nil
		return err
	})
	return waiting, err
}

// WaitingEvents shows each stored event of a trigger that has not ended, in no order.
func (s *Store) WaitingEvents(ctx context.Context, namespace, triggerUID string, each func(*Call)) error {
	return s.use(ctx, func(all *streamSet) error {
		ids, err := all.ids(ctx, callStream, namespace)
		for _, id := range ids {
			if triggerSuffix(id) != triggerSuffix(triggerUID) {
				continue
			}
			call, err := all.get(ctx, callStream, namespace, "*", id)
			if err != nil {
				return err
			}
			if call != nil {
				each(call)
			}
		}
		return err
	})
}

// SaveProgress stores a call's progress, for as long as a result is kept.
func (s *Store) SaveProgress(ctx context.Context, r Record) error {
	return s.use(ctx, func(all *streamSet) error { return all.put(ctx, resultStream, Call{Record: r}) })
}

// LoadProgress returns the progress that was noted for an event, which is zero if none was.
func (s *Store) LoadProgress(ctx context.Context, namespace, id string) (p Progress, err error) {
	err = s.use(ctx, func(all *streamSet) error {
		note, err := all.get(ctx, resultStream, namespace, "*", id)
		if note != nil && !note.Ended() {
			p = note.Progress()
		}
		return err
	})
	return p, err
}

// Save notes a loaded call's progress, and also puts it in the call itself, where it cannot expire, if there is room.
func (s *Store) Save(ctx context.Context, call *Call) error {
	return s.use(ctx, func(all *streamSet) error {
		if err := all.put(ctx, resultStream, Call{Record: call.Record}); err != nil {
			return err
		}
		if err := all.put(ctx, callStream, *call, jetstream.WithExpectLastSequencePerSubject(call.sequence)); !isFull(err) && !isOutdated(err) {
			return err
		}
		return nil
	})
}

// Succeed stores the result of a call.
func (s *Store) Succeed(ctx context.Context, call *Call, reply *Reply) error {
	r := call.Record
	r.State, r.Finished = api.InvocationSucceeded, time.Now().UTC()
	err := s.use(ctx, func(all *streamSet) error {
		return all.put(ctx, resultStream, Call{Record: r, Result: resultOf(reply)})
	})
	if err == nil {
		call.Record = r
	}
	return err
}

// Remove removes a loaded call that has ended, and any dead letter that its success has made stale.
func (s *Store) Remove(ctx context.Context, call *Call) error {
	return s.use(ctx, func(all *streamSet) error {
		if call.State == api.InvocationSucceeded && !call.Queued.Equal(call.Accepted) {
			letter, err := all.get(ctx, deadStream, call.Namespace, call.Function, call.ID)
			if letter != nil {
				err = all.remove(ctx, deadStream, letter)
			}
			if err != nil {
				return err
			}
		}
		return all.remove(ctx, callStream, call)
	})
}
