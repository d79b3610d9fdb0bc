package trigger

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

// maxAsyncAtOnce bounds the bodies that are in memory for one function.
const maxAsyncAtOnce = 256

// waitingCall names one message of callShelf.
type waitingCall struct {
	laneName
	id       string
	sequence uint64
}

// tally is what the leader remembers of a call between attempts. The stored note on its
// progress may expire or be pushed out meanwhile, which must not give it all its retries again.
type tally struct {
	attempts, failures int
	// rest is set while the call waits for its next attempt.
	rest *time.Timer
}

type laneName struct{ namespace, function string }

// lane holds one function's calls, so that its backlog delays no other function.
type lane struct {
	ready   []waitingCall
	running int
}

// dispatcher makes the stored calls. No broker timeout is involved: a call stays
// in the stream until it has finished, and only a new leader starts it anew.
type dispatcher struct {
	*Invocations
	caller  Caller
	working sync.WaitGroup

	lanesMu sync.Mutex
	lanes   map[laneName]*lane
	// known has every call that is ready, running or resting.
	known map[waitingCall]*tally
}

// Deliver makes stored calls until ctx ends, and then finishes those in flight. Only the leader may call it.
func (v *Invocations) Deliver(ctx context.Context, caller Caller) {
	d := &dispatcher{Invocations: v, caller: caller, lanes: map[laneName]*lane{}, known: map[waitingCall]*tally{}}
	for reported := ""; ctx.Err() == nil; blocking.Sleep(ctx, 500*time.Millisecond) {
		// The stream is made by the first call, so that an unused feature reserves no storage.
		err := d.follow(ctx)
		if ctx.Err() == nil && !errors.Is(err, jetstream.ErrStreamNotFound) && err.Error() != reported {
			reported = err.Error()
			d.log.Warn("cannot read async calls; retrying", "error", err)
		}
	}
	d.lanesMu.Lock()
	for _, tried := range d.known {
		if tried.rest != nil {
			tried.rest.Stop()
		}
	}
	d.lanesMu.Unlock()
	d.working.Wait()
	d.metrics.pending.Set(0)
}

// follow notes every waiting call, and then each new one, until it fails.
func (d *dispatcher) follow(ctx context.Context) error {
	js, err := d.connection()
	if err != nil {
		return err
	}
	reconnects := js.Conn().Stats().Reconnects
	stream, err := js.Stream(ctx, callShelf.stream())
	if err != nil {
		return err
	}
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{HeadersOnly: true, MaxResetAttempts: 1, InactiveThreshold: time.Minute})
	if err != nil {
		return err
	}
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		if meta, err := msg.Metadata(); err == nil {
			if words := strings.Split(msg.Subject(), "."); len(words) == 6 {
				d.add(ctx, waitingCall{laneName{words[3], words[4]}, words[5], meta.Sequence.Stream})
			}
		}
	})
	if err != nil {
		return err
	}
	defer consuming.Stop()
	// Starting over is quicker than the consumer's own wait for missed heartbeats.
	for heard := time.Now(); blocking.Sleep(ctx, time.Second); {
		if conn := js.Conn(); !conn.IsConnected() || conn.Stats().Reconnects != reconnects {
			return errors.New("the connection to NATS was lost")
		}
		if time.Since(heard) > 10*time.Second {
			if _, err := consumer.Info(ctx); err != nil {
				return err
			}
			heard = time.Now()
		}
	}
	return ctx.Err()
}

func (d *dispatcher) add(ctx context.Context, call waitingCall) {
	d.lanesMu.Lock()
	defer d.lanesMu.Unlock()
	if _, known := d.known[call]; !known && ctx.Err() == nil {
		d.known[call] = &tally{}
		d.makeReady(ctx, call)
		d.metrics.pending.Inc()
	}
}

// makeReady and advance need lanesMu.
func (d *dispatcher) makeReady(ctx context.Context, call waitingCall) {
	if d.lanes[call.laneName] == nil {
		d.lanes[call.laneName] = &lane{}
	}
	l := d.lanes[call.laneName]
	d.known[call].rest, l.ready = nil, append(l.ready, call)
	d.advance(ctx, call.laneName)
}

func (d *dispatcher) advance(ctx context.Context, name laneName) {
	l := d.lanes[name]
	room := min(publisher{mirror: d.mirror}.room(name.namespace, api.FunctionReference{Name: name.function}), maxAsyncAtOnce)
	for ; len(l.ready) > 0 && l.running < room && ctx.Err() == nil; l.running++ {
		call := l.ready[0]
		l.ready = l.ready[1:]
		tried := d.known[call]
		d.working.Go(func() { d.release(ctx, call, d.attend(ctx, call, tried)) })
	}
	if l.running == 0 && len(l.ready) == 0 {
		delete(d.lanes, name)
	}
}

// release frees a call's place in its lane. The call comes back at again, unless that is zero.
func (d *dispatcher) release(ctx context.Context, call waitingCall, again time.Time) {
	d.lanesMu.Lock()
	defer d.lanesMu.Unlock()
	if again.IsZero() || ctx.Err() != nil {
		delete(d.known, call)
		d.metrics.pending.Dec()
	} else {
		d.known[call].rest = time.AfterFunc(time.Until(again), func() {
			d.lanesMu.Lock()
			defer d.lanesMu.Unlock()
			d.makeReady(ctx, call)
		})
	}
	d.lanes[call.laneName].running--
	d.advance(ctx, call.laneName)
}
