package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/broker"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
)

const (
	// maxFailureBody is how much of a failed call's answer goes to the error topic.
	maxFailureBody = 4096
	// maxAnswer is how much of an answer is kept while its broker cannot be asked for its limit.
	maxAnswer = 64 << 20
)

// failure is what the error topic gets. The manual describes it.
type failure struct {
	Namespace      string    `json:"namespace"`
	Queue          string    `json:"queue"`
	Topic          string    `json:"topic"`
	Position       any       `json:"sequence"`
	Time           time.Time `json:"time"`
	Attempts       int       `json:"attempts"`
	Error          string    `json:"error"`
	Status         int       `json:"status"`
	Response       string    `json:"response,omitempty"`
	Message        *string   `json:"message,omitempty"`
	MessageBase64  []byte    `json:"message_base64,omitempty"`
	MessageOmitted bool      `json:"message_omitted,omitempty"`
}

// output publishes one message's answer, or its failure.
type output struct {
	delivery   *trigger.Delivery
	topics     *topics
	connection func(context.Context) (broker.Conn, error)
}

// attach sets the delivery's hooks. Publishing gets trigger.StopGrace after ctx has ended.
func (o output) attach(ctx context.Context) {
	d, topic := o.delivery, o.topics.ResponseTopic
	if o.topics.ErrorTopic != "" {
		d.KeepFailure = o.keepFailure
	}
	if topic == "" {
		return
	}
	limit := maxAnswer
	if conn, err := o.connection(ctx); err == nil {
		limit = conn.MaxSize()
	}
	d.Keep = max(d.Keep, limit)
	d.Answer = func(reply *deliver.Reply) error {
		work, done := trigger.WithGrace(ctx)
		defer done()
		err := broker.ErrTooLarge
		if !reply.Truncated {
			err = o.publish(work, topic, reply.Body)
		}
		if err != nil {
			return fmt.Errorf("the answer cannot go to %q: %w", topic, err)
		}
		return nil
	}
}

// keepFailure returns nil once the error topic or a dead letter has the whole message.
func (o output) keepFailure(ctx context.Context, reply *deliver.Reply) error {
	call, calls := o.delivery.Call, o.delivery.Calls()
	original := call.Request.Body
	bare := failure{
		Namespace: call.Namespace, Queue: call.Trigger.Name, Topic: o.topics.Topic, Position: o.topics.Position,
		Time: time.Now().UTC(), Attempts: call.Attempts, Error: reply.Err.Error(), Status: reply.Status,
	}
	text := bare
	text.Response = string(reply.Body[:min(len(reply.Body), maxFailureBody)])
	binary := text
	text.Message, binary.MessageBase64, bare.MessageOmitted = new(string(original)), original, true
	send := func(form failure) error {
		data, _ := json.Marshal(form) // plain data
		return o.publish(ctx, o.topics.ErrorTopic, data)
	}
	err := broker.ErrTooLarge
	if utf8.Valid(original) {
		err = send(text)
	}
	if errors.Is(err, broker.ErrTooLarge) { // escapes can make text longer than base64
		err = send(binary)
	}
	switch {
	case err == nil:
		_ = calls.AddDeadLetter(ctx, call, reply, true) // the topic has it either way
		return nil
	case ctx.Err() != nil:
		return err
	}
	if err = calls.AddDeadLetter(ctx, call, reply, false); err == nil {
		_ = send(bare) // the dead letter has it either way
	}
	return err
}

// publish tries until the message is stored, or never can be, or ctx ends.
func (o output) publish(ctx context.Context, topic string, data []byte) error {
	final := func(err error) bool {
		return err == nil || errors.Is(err, broker.ErrTooLarge) || api.HasCode(err, api.ErrorNotImplemented)
	}
	err := blocking.Remote.Do(ctx, func() error {
		conn, err := o.connection(ctx)
		if err == nil {
			err = conn.Publish(ctx, topic, broker.Content{Data: data})
		}
		if final(err) {
			return blocking.Permanent(err)
		}
		return err
	}, func(err error) { o.delivery.Report(fmt.Errorf("cannot publish to %q yet: %w", topic, err)) })
	if !final(err) {
		return ctx.Err() // any other error would make a dead letter of the message
	}
	return err
}
