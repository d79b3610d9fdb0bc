package trigger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/trigger/broker"
)

// maxFailureBody is how much of a failed call's answer goes to the error topic.
const maxFailureBody = 4096

// queueFailure is what the error topic gets. docs/queues.md describes it.
type queueFailure struct {
	Namespace      string    `json:"namespace"`
	Queue          string    `json:"queue"`
	Topic          string    `json:"topic"`
	Sequence       uint64    `json:"sequence"`
	Time           time.Time `json:"time"`
	Attempts       int       `json:"attempts"`
	Error          string    `json:"error"`
	Status         int       `json:"status"`
	Response       string    `json:"response,omitempty"`
	Message        *string   `json:"message,omitempty"`
	MessageBase64  []byte    `json:"message_base64,omitempty"`
	MessageOmitted bool      `json:"message_omitted,omitempty"`
}

// process sees a message through. Once ctx ends it starts no new call, and once
// work ends it gives up. A message that it leaves held goes back to the broker.
func (c *queueConsumer) process(ctx, work context.Context, m broker.Message) {
	for attempt := m.Deliveries; ; attempt++ {
		answer := c.call(ctx, work, m.Data)
		cause := answer.err()
		switch {
		case work.Err() != nil:
			return
		case cause == nil:
			err := c.respond(work, &answer)
			// Another call would only repeat the function's effects.
			if errors.Is(err, broker.ErrTooLarge) {
				cause = fmt.Errorf("the answer cannot go to %q: %w", c.queue.Spec.ResponseTopic, err)
				c.giveUp(work, m, attempt, &answer, cause)
			} else if err == nil {
				c.acknowledge(m.ID)
			}
			return
		case ctx.Err() != nil: // the stop may be what made it fail
			return
		case attempt > *c.queue.Spec.MaxRetries:
			c.giveUp(work, m, attempt, &answer, cause)
			return
		}
		// A broker that takes the message back counts the attempts, through any restart.
		if delay := eventPauses.after(attempt); c.handBack(m.ID, delay) || !blocking.Sleep(ctx, delay) {
			return
		}
	}
}

// call makes one attempt, for which it waits until the function can be reached.
func (c *queueConsumer) call(ctx, work context.Context, data []byte) reply {
	spec := &c.queue.Spec
	keep := maxFailureBody
	if spec.ResponseTopic != "" {
		keep = max(keep, c.connection().MaxSize())
	}
	for retry := blocking.NewBackoff(); ; {
		header := http.Header{}
		header.Set("Content-Type", spec.ContentType)
		header.Set("X-Fission-MQTrigger-Topic", spec.Topic)
		header.Set("X-Fission-MQTrigger-RespTopic", spec.ResponseTopic)
		header.Set("X-Fission-MQTrigger-ErrorTopic", spec.ErrorTopic)
		answer := c.host.deliver(work, message{header: header, body: data, keep: keep})
		if !answer.unreached() || !blocking.Sleep(ctx, retry.NextBackOff()) {
			return answer
		}
	}
}

func (c *queueConsumer) respond(ctx context.Context, answer *reply) error {
	switch {
	case c.queue.Spec.ResponseTopic == "":
		return nil
	case answer.truncated:
		return broker.ErrTooLarge
	}
	return c.publish(ctx, c.queue.Spec.ResponseTopic, answer.body)
}

// giveUp acknowledges a message once the error topic, if there is one, has it.
func (c *queueConsumer) giveUp(ctx context.Context, m broker.Message, attempts int, answer *reply, cause error) {
	q := c.queue
	if q.Spec.ErrorTopic != "" {
		err := c.publishFailure(ctx, m.Data, queueFailure{
			Namespace: q.Metadata.Namespace, Queue: q.Metadata.Name, Topic: q.Spec.Topic, Sequence: m.ID.Sequence,
			Time: time.Now().UTC(), Attempts: attempts, Error: cause.Error(),
			Status: answer.status, Response: string(answer.body[:min(len(answer.body), maxFailureBody)]),
		})
		if err != nil && ctx.Err() != nil {
			return
		}
		if err != nil {
			cause = fmt.Errorf("%w; and that cannot go to %q: %w", cause, q.Spec.ErrorTopic, err)
		}
	}
	c.host.report(fmt.Errorf("gave up on message %d at attempt %d: %w", m.ID.Sequence, attempts, cause))
	c.acknowledge(m.ID)
}

// publishFailure sends the fullest form that fits.
func (c *queueConsumer) publishFailure(ctx context.Context, original []byte, f queueFailure) (err error) {
	text, binary, bare := f, f, f
	text.Message, binary.MessageBase64 = new(string(original)), original
	bare.Response, bare.MessageOmitted = "", true
	// Escapes can make text longer than base64.
	forms := []queueFailure{text, binary, bare}
	if !utf8.Valid(original) {
		forms = forms[1:]
	}
	for _, form := range forms {
		var data []byte
		if data, err = json.Marshal(form); err == nil {
			err = c.publish(ctx, c.queue.Spec.ErrorTopic, data)
		}
		if !errors.Is(err, broker.ErrTooLarge) {
			break
		}
	}
	return err
}

// publish tries until the message is stored, or is too large, or ctx ends.
func (c *queueConsumer) publish(ctx context.Context, topic string, data []byte) error {
	for retry, reported := blocking.NewBackoff(), false; ; reported = true {
		err := c.connection().Publish(ctx, topic, data)
		if err == nil || errors.Is(err, broker.ErrTooLarge) || ctx.Err() != nil {
			return err
		}
		if !reported {
			c.host.report(fmt.Errorf("cannot publish to %q yet: %w", topic, err))
		}
		if !blocking.Sleep(ctx, retry.NextBackOff()) {
			return ctx.Err()
		}
	}
}
