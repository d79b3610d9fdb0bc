package trigger

import (
	"context"
	"sync"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/trigger/broker"
)

// queueHost makes a queue's calls and keeps its status.
type queueHost interface {
	deliver(context.Context, message) reply
	setActive()
	setFailing(error)
	report(error)
}

// queueLimits follow from the function's settings.
type queueLimits struct {
	window int
	// call is the longest that one call takes.
	call time.Duration
}

// queueConsumer works on a queue's messages. The work outlasts any one
// connection, so that the loss of a broker neither ends nor repeats a call.
type queueConsumer struct {
	queue  *api.Queue
	host   queueHost
	dial   func() (broker.Conn, error)
	limits func() queueLimits

	workers sync.WaitGroup
	mu      sync.Mutex
	// conn is the latest connection, which may be lost.
	conn broker.Conn
	// held has the latest delivery of each message that is not settled yet.
	held map[broker.ID]broker.Message
	// finished has the messages that could not be acknowledged, for when they come again.
	finished map[broker.ID]bool
	stopping bool
}

// run returns when ctx has ended, and all calls too.
func (c *queueConsumer) run(ctx context.Context) {
	c.held, c.finished = map[broker.ID]broker.Message{}, map[broker.ID]bool{}
	work, abort := withGrace(ctx)
	defer abort()
	for retry := blocking.NewBackoff(); ctx.Err() == nil; blocking.Sleep(ctx, retry.NextBackOff()) {
		conn, err := c.dial()
		if err != nil {
			c.host.setFailing(err)
			continue
		}
		began := time.Now()
		err = c.consume(ctx, work, conn)
		if ctx.Err() != nil {
			c.drain()
		} else if err != nil {
			c.host.setFailing(err)
		}
		conn.Close()
		if time.Since(began) > steadyRun {
			retry.Reset()
		}
	}
	c.drain()
}

// consume returns nil when the subscription needs other limits.
func (c *queueConsumer) consume(ctx, work context.Context, conn broker.Conn) error {
	c.mu.Lock()
	c.conn = conn
	c.mu.Unlock()
	spec, limits := &c.queue.Spec, c.limits()
	for _, topic := range []string{spec.ResponseTopic, spec.ErrorTopic} {
		if topic == "" {
			continue
		}
		if err := conn.Prepare(ctx, topic); err != nil {
			return err
		}
	}
	err := conn.Subscribe(ctx, broker.Subscription{
		Topic: spec.Topic, Window: limits.window,
		Longest: time.Duration(*spec.MaxRetries+1) * (limits.call + eventPauses.longest),
		Handle:  func(m broker.Message) { c.receive(ctx, work, m) },
	})
	if err != nil {
		return err
	}
	c.host.setActive()
	tick := time.NewTicker(broker.ExtendInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if c.extend(); c.limits() != limits {
				return nil
			}
		case err := <-conn.Lost():
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

func (c *queueConsumer) receive(ctx, work context.Context, m broker.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished[m.ID] {
		if m.Ack() == nil {
			delete(c.finished, m.ID)
		}
		return
	}
	_, running := c.held[m.ID]
	c.held[m.ID] = m
	if !running && !c.stopping {
		c.workers.Go(func() { c.process(ctx, work, m) })
	}
}

func (c *queueConsumer) extend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.held {
		if m.Extend != nil {
			m.Extend()
		}
	}
}

func (c *queueConsumer) acknowledge(id broker.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Messages that the broker has dropped meanwhile never come to be taken out.
	if len(c.finished) >= maxQueueWindow {
		clear(c.finished)
	}
	if c.held[id].Ack() != nil {
		c.finished[id] = true
	}
	delete(c.held, id)
}

// handBack reports false, and keeps the message, if the broker cannot deliver it again on request.
func (c *queueConsumer) handBack(id broker.ID, delay time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.held[id]
	if m.Return == nil {
		return false
	}
	delete(c.held, id)
	m.Return(delay)
	return true
}

func (c *queueConsumer) connection() broker.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn
}

// drain waits for running calls, and hands back all that is left.
func (c *queueConsumer) drain() {
	c.mu.Lock()
	c.stopping = true
	c.mu.Unlock()
	c.workers.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.held {
		if m.Return != nil {
			m.Return(0)
		}
	}
	clear(c.held)
}
