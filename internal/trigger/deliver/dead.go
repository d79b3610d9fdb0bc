package deliver

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/api"
)

var errNoRoom = api.Errorf(api.ErrorNoSpace, "the storage for dead letters is full: retry or delete some, or raise async.storage")

// AddDeadLetter stores a call's dead letter, and pushes no other out. An optional one, whose
// event is kept elsewhere too, gets only the first half of the room. reply is nil if no call was made.
func (s *Store) AddDeadLetter(ctx context.Context, call *Call, reply *Reply, optional bool) error {
	letter := *call
	letter.State, letter.Finished, letter.NextAttempt, letter.Result = api.InvocationDead, time.Now().UTC(), time.Time{}, resultOf(reply)
	return s.use(ctx, func(all *streamSet) error {
		if optional {
			stream, err := all.stream(ctx, deadStream)
			if err != nil {
				return err
			}
			if info := stream.CachedInfo(); int64(info.State.Bytes) > info.Config.MaxBytes/2 {
				return errNoRoom
			}
		}
		if err := all.add(ctx, deadStream, letter); isFull(err) {
			return errNoRoom
		} else if err != nil {
			return err
		}
		// The final record comes last, as it says that nothing is left to store.
		return all.put(ctx, resultStream, Call{Record: letter.Record})
	})
}

func (s *Store) useLetter(ctx context.Context, namespace, id, verb string, work func(*streamSet, *Call) error) error {
	return s.useCall(ctx, namespace, id, func(all *streamSet, call *Call) error {
		if call.State != api.InvocationDead {
			return api.Errorf(api.ErrorConflict, "the state of invocation %s is %s; only a dead one can be %s", id, call.State, verb)
		}
		return work(all, call)
	})
}

// Retry queues a dead call again, with all its retries.
func (s *Store) Retry(ctx context.Context, namespace, id string) (queued *api.Invocation, err error) {
	err = s.useLetter(ctx, namespace, id, "retried", func(all *streamSet, letter *Call) error {
		if err := all.getParts(ctx, deadStream, letter); err != nil {
			return err
		}
		call := *letter
		call.State, call.Queued, call.Finished, call.Failures, call.After, call.Result = api.InvocationQueued, time.Now().UTC(), time.Time{}, 0, "", nil
		if err := s.Enqueue(ctx, &call); err != nil {
			return err
		}
		queued = &call.Invocation
		_ = all.remove(ctx, deadStream, letter) // if this fails, the end of the call removes or replaces the letter
		return nil
	})
	return queued, err
}

// Delete drops a dead letter.
func (s *Store) Delete(ctx context.Context, namespace, id string) error {
	return s.useLetter(ctx, namespace, id, "deleted", func(all *streamSet, letter *Call) error {
		if err := all.remove(ctx, deadStream, letter); err != nil {
			return err
		}
		note, err := all.get(ctx, resultStream, namespace, letter.Function, id)
		if note != nil && note.State == api.InvocationDead {
			err = all.remove(ctx, resultStream, note)
		}
		return err
	})
}

// DeadLetterCount counts the dead letters.
type DeadLetterCount struct {
	Total int
	// byTrigger is keyed by triggerSuffix.
	byTrigger map[string]int
	// messages and last are the stream's when it was counted.
	messages, last uint64
}

// Of returns how many are one trigger's.
func (c *DeadLetterCount) Of(triggerUID string) int { return c.byTrigger[triggerSuffix(triggerUID)] }

// CountDeadLetters brings a count up to date, which is cheap if nothing has changed. It creates no stream.
func (s *Store) CountDeadLetters(ctx context.Context, count *DeadLetterCount) error {
	js, err := s.Connection()
	if err != nil {
		return err
	}
	stream, err := js.Stream(ctx, deadStream.name())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		*count = DeadLetterCount{}
		return nil
	} else if err != nil {
		return err
	}
	state := stream.CachedInfo().State
	if state.Msgs == count.messages && state.LastSeq == count.last {
		return nil
	}
	ids, err := (&streamSet{js: js}).ids(ctx, deadStream, "*")
	if err != nil {
		return err
	}
	*count = DeadLetterCount{Total: len(ids), byTrigger: map[string]int{}, messages: state.Msgs, last: state.LastSeq}
	for _, id := range ids {
		count.byTrigger[triggerSuffix(id)]++
	}
	return nil
}
