// Package broker is what a queue needs of a message broker, for delivery at least once.
// Each broker implements it in a package below this one, and passes the suite in brokertest.
package broker

import (
	"context"
	"errors"
	"time"
)

// ExtendInterval is how often a queue calls Extend for each message that it holds.
const ExtendInterval = 2 * time.Second

// ErrTooLarge means that the broker will never take a message of that size.
var ErrTooLarge = errors.New("the message is larger than the broker allows")

// Broker is one kind of broker, with the server's settings for it. It may also be Configurable.
type Broker interface {
	// Require does no I/O. If the server is not set up for this broker, it returns
	// an api.ErrorNotImplemented that names the missing setting.
	Require() error
	// Dial is called only if Require succeeds. ctx bounds the dialling, and not the connection.
	Dial(ctx context.Context, c Client) (Conn, error)
}

// Configurable is a Broker with a block of its own in the server's configuration.
// The block is decoded into the Broker, which must be a pointer to a struct with hcl tags.
type Configurable interface {
	// Block returns the block's name.
	Block() string
	// Validate reports all mistakes together. It is also called if no file has the block.
	Validate() error
}

// Client says whom a connection is for. Both names hold only letters, digits and hyphens.
type Client struct {
	// Durable and a topic together name a subscription, whose position the broker keeps.
	Durable string
	// Name differs between the connections that are open at one time.
	Name string
}

// Conn is a connection with at most one subscription. It is safe for concurrent use, and does not
// reconnect: the queue dials again when it is lost. It may also be a Preparer, a Counter or a Drainer.
type Conn interface {
	// Subscribe resumes the subscription, or creates it to start with the next message, and returns.
	// Once ctx ends it may stop delivering, but Ack must work until Close.
	Subscribe(ctx context.Context, s Subscription) error
	// Unsubscribe deletes the subscription, if it exists. It is called on a connection that has not subscribed.
	Unsubscribe(ctx context.Context, topic string) error
	// Publish returns once the broker has stored the message. The error may be ErrTooLarge.
	Publish(ctx context.Context, topic string, c Content) error
	// MaxSize is a size of Data above which Publish is sure to fail.
	MaxSize() int
	// Ping returns nil if the broker answers.
	Ping(ctx context.Context) error
	// Lost yields the cause when the connection or its subscription has failed.
	Lost() <-chan error
	// Close keeps the subscription. What was not acknowledged is delivered again.
	Close()
}

// Preparer is a Conn whose topics must be created.
type Preparer interface {
	// Prepare makes the broker store a topic's messages. A queue calls it for its response and error topics.
	Prepare(ctx context.Context, topic string) error
}

// Counter is a Conn that can tell where a subscription with an Until ends. With any other, it ends at the
// first later message, or after 15 s with no message. That is wrong for a topic with partitions.
type Counter interface {
	// CaughtUp reports whether every message up to Until is acknowledged.
	// late counts the later ones that were delivered, which stay unacknowledged.
	CaughtUp(ctx context.Context, late int) (bool, error)
}

// Drainer is a Conn that has a better way to read a deleted queue's backlog than Subscribe.
type Drainer interface {
	// Drain passes keep each unacknowledged message that was stored by until, and acknowledges
	// it if keep succeeds. It uses up the subscription, so only Unsubscribe may follow.
	Drain(ctx context.Context, topic string, until time.Time, keep func(Message) error) error
}

// Subscription says what to deliver.
type Subscription struct {
	Topic string
	// Window is the most messages that may be delivered and not yet acknowledged.
	Window int
	// Longest is how long work on a message may take, for a broker that has a deadline and no Extend.
	Longest time.Duration
	// Until is zero, unless the queue left the topic at that time and wants only the backlog.
	// A broker that sets Message.Stored may ignore it. Any other must stop the subscription from gaining messages.
	Until time.Time
	// Handle gets each delivery, and does not wait for the function.
	Handle func(Message)
}

// Content is what a publisher sends. A broker that has no keys or no headers drops them.
type Content struct {
	Key    []byte
	Header map[string][]string
	Data   []byte
}

// ID tells a topic's messages apart. Only the broker knows what is in it.
type ID string

// Message is one delivery.
type Message struct {
	Content
	// ID is the same for each delivery of a message, and is never another's, even after the topic is deleted and
	// made again. A broker that cannot promise that leaves it empty, and each delivery counts as a new message.
	ID ID
	// Position is a number or a string by which a person can find the message. It is only shown, and defaults to the ID.
	Position any
	// Stored is when the broker took the message, or zero if that is not known.
	Stored time.Time
	// Repeated says that it may have been delivered before.
	Repeated bool
	// Ordered says that later messages must not overtake this one, and that the broker holds them back
	// until Ack. The queue then keeps the message through its retries, and does not store it for later.
	Ordered bool
	// Ack ends the message's deliveries, unless the connection fails first. Messages are acknowledged in any order.
	// It holds up Handle, so it should not wait for the broker's reply.
	Ack func() error
	// Extend puts off the next delivery. Return asks for it now.
	// Each is nil if the broker cannot do it. Should one fail, the message comes again at its deadline.
	Extend func()
	Return func()
}
