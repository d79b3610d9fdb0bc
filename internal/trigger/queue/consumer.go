package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/broker"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
)

// maxWindow bounds the messages that one queue holds in memory.
const maxWindow = 1000

// errCaughtUp ends the work on a subscription that the queue had before.
var errCaughtUp = errors.New("the backlog is handled")

// limits follow from the function's settings.
type limits struct {
	window int
	// call is the longest that one call takes.
	call time.Duration
}

// consumer works on a subscription's messages. The work outlasts any one
// connection, so that the loss of a broker neither ends nor repeats a call.
type consumer struct {
	runner *trigger.Runner
	queue  *api.Queue
	// from is the queue's subscription, or one that it had before.
	from subscription
	// subscribed is called each time that the subscription is in place.
	subscribed func()

	workers sync.WaitGroup
	mu      sync.Mutex
	// conn is the latest connection, which may be lost.
	conn broker.Conn
	// held has the latest delivery of each message that is not settled yet.
	held map[broker.ID]broker.Message
	// finished has the messages that could not be acknowledged, for when they come again.
	finished map[broker.ID]bool
	stopping bool
	backlog  backlog
}

// consume returns when ctx has ended, and all calls too, or when a former subscription has caught up.
func (s *Source) consume(ctx context.Context, r *trigger.Runner, from subscription, subscribed func()) {
	c := &consumer{
		runner: r, queue: r.Trigger.(*api.Queue), from: from, subscribed: subscribed,
		held: map[broker.ID]broker.Message{}, finished: map[broker.ID]bool{},
	}
	work, abort := trigger.WithGrace(ctx)
	defer abort()
	defer c.stop()
	redial, end := context.WithCancel(ctx)
	defer end()
	blocking.Remote.Supervise(redial, trigger.SteadyRun, func() {
		conn, err := s.dial(ctx, r.UID(), from)
		if err == nil {
			defer conn.Close()
			err = c.session(ctx, work, conn)
		}
		if ctx.Err() != nil || errors.Is(err, errCaughtUp) {
			end()
			c.stop() // while the connection can still acknowledge
		} else if err != nil {
			r.SetFailing(err)
		}
	})
}

func (c *consumer) limits() limits {
	room, longest := c.runner.Deliverer.Limits(c.queue.Metadata.Namespace, c.queue.Spec.Function)
	return limits{window: min(room, maxWindow), call: longest}
}

// session receives messages on one connection. It returns nil when the subscription needs other limits.
func (c *consumer) session(ctx, work context.Context, conn broker.Conn) error {
	c.mu.Lock()
	c.conn, c.backlog = conn, newBacklog(c.from.Until)
	c.mu.Unlock()
	spec, limits := &c.queue.Spec, c.limits()
	for _, topic := range []string{spec.ResponseTopic, spec.ErrorTopic} {
		if preparer, ok := conn.(broker.Preparer); ok && topic != "" {
			if err := preparer.Prepare(ctx, topic); err != nil {
				return err
			}
		}
	}
	connected, disconnect := context.WithCancel(ctx)
	defer disconnect()
	err := conn.Subscribe(ctx, broker.Subscription{
		Topic: c.from.Topic, Window: limits.window, Until: c.from.Until,
		Longest: time.Duration(trigger.Retries(spec.MaxRetries)+1) * (limits.call + deliver.LongestPause),
		Handle:  func(m broker.Message) { c.receive(ctx, connected, work, m) },
	})
	if err != nil {
		return err
	}
	c.subscribed()
	c.mu.Lock()
	c.backlog.heard = time.Now()
	c.mu.Unlock()
	tick := time.NewTicker(broker.ExtendInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if c.extend(); c.limits() != limits {
				return nil
			}
			if c.from.former() && c.caughtUp(ctx, conn) {
				return errCaughtUp
			}
		case err := <-conn.Lost():
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

// identify gives an ID to a message that has none from its broker.
func identify(m broker.Message) broker.Message {
	if m.ID == "" {
		m.ID, m.Repeated = broker.ID(uuid.NewString()), false
	}
	return m
}

// receive starts the work on a message, unless that is running or done.
func (c *consumer) receive(ctx, connected, work context.Context, m broker.Message) {
	// With no ID it comes again on the next connection as a new message, so its retries end with this one.
	anonymous := m.ID == ""
	if anonymous {
		m, ctx = identify(m), connected
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.backlog.includes(m) {
		return
	}
	if c.finished[m.ID] {
		if m.Ack() == nil {
			delete(c.finished, m.ID)
		}
		return
	}
	_, running := c.held[m.ID]
	if c.held[m.ID] = m; running || c.stopping {
		return
	}
	c.workers.Go(func() {
		done := c.process(ctx, work, m)
		c.mu.Lock()
		defer c.mu.Unlock()
		if done {
			c.acknowledge(m.ID)
		} else if anonymous {
			delete(c.held, m.ID)
		}
	})
}

// acknowledge needs mu.
func (c *consumer) acknowledge(id broker.ID) {
	// Messages that the broker has dropped meanwhile never come to be taken out.
	if len(c.finished) >= maxWindow {
		clear(c.finished)
	}
	if c.held[id].Ack() != nil {
		c.finished[id] = true
	}
	delete(c.held, id)
}

// caughtUp reports whether every message up to from.Until is settled.
func (c *consumer) caughtUp(ctx context.Context, conn broker.Conn) bool {
	c.mu.Lock()
	busy := len(c.held) > 0
	if busy {
		c.backlog.heard = time.Now()
	}
	late, heard := len(c.backlog.late), c.backlog.heard
	c.mu.Unlock()
	if busy {
		return false
	}
	ended, err := caughtUp(ctx, conn, late, heard)
	return ended && err == nil
}

func (c *consumer) extend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.held {
		if m.Extend != nil {
			m.Extend()
		}
	}
}

func (c *consumer) connection() broker.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn
}

// stop waits for running calls, and hands back all that is left.
func (c *consumer) stop() {
	c.mu.Lock()
	c.stopping = true
	c.mu.Unlock()
	c.workers.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.held {
		if m.Return != nil {
			m.Return()
		}
	}
	clear(c.held)
}
