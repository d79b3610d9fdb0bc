package queue

import (
	"context"
	"time"

	"github.com/bivyfn/bivy/internal/trigger/broker"
)

const (
	// quietEnd is how long a broker that cannot count a backlog must send nothing for it to count as empty.
	quietEnd = 15 * time.Second
	// drainWindow is small, so that each message is kept well within its deadline.
	drainWindow = 16
	drainPoll   = 250 * time.Millisecond
)

// backlog follows, on one connection, the messages that a subscription had when its queue left it.
type backlog struct {
	// until is zero if the queue has not left.
	until time.Time
	// late has the messages that were stored after until. They are never acknowledged.
	late map[broker.ID]bool
	// heard is when a message last came, or was last worked on.
	heard time.Time
}

func newBacklog(until time.Time) backlog {
	return backlog{until: until, late: map[broker.ID]bool{}, heard: time.Now()}
}

// includes notes a delivery, and reports whether it is to be handled.
func (b *backlog) includes(m broker.Message) bool {
	if b.until.IsZero() {
		return true
	}
	b.heard = time.Now()
	if m.Stored.After(b.until) {
		b.late[m.ID] = true
		return false
	}
	return true
}

// caughtUp reports whether a backlog has ended. All that was delivered of it must be settled.
func caughtUp(ctx context.Context, conn broker.Conn, late int, heard time.Time) (bool, error) {
	if counter, ok := conn.(broker.Counter); ok {
		return counter.CaughtUp(ctx, late)
	}
	if late > 0 || time.Since(heard) <= quietEnd {
		return late > 0, nil
	}
	err := conn.Ping(ctx) // a broker that is gone is quiet too
	return err == nil, err
}

// drain does for any connection what a broker.Drainer does.
func drain(ctx context.Context, conn broker.Conn, topic string, until time.Time, keep func(broker.Message) error) error {
	if drainer, ok := conn.(broker.Drainer); ok {
		return drainer.Drain(ctx, topic, until, func(m broker.Message) error { return keep(identify(m)) })
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	delivered := make(chan broker.Message, drainWindow)
	err := conn.Subscribe(ctx, broker.Subscription{Topic: topic, Window: drainWindow, Longest: time.Minute, Until: until, Handle: func(m broker.Message) {
		select {
		case delivered <- identify(m):
		case <-ctx.Done():
		}
	}})
	for b, ended := newBacklog(until), false; err == nil && !ended; {
		select {
		case m := <-delivered:
			if !b.includes(m) {
				ended, err = caughtUp(ctx, conn, len(b.late), b.heard)
			} else if err = keep(m); err == nil {
				err, b.heard = m.Ack(), time.Now()
			}
		case <-time.After(drainPoll):
			ended, err = caughtUp(ctx, conn, len(b.late), b.heard)
		case err = <-conn.Lost():
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}
