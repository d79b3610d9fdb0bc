package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/bivyfn/bivy/api"
)

// Set has a broker for each type of queue.
type Set map[string]Broker

// Require fails unless the server is set up for a type of queue.
func (s Set) Require(queueType string) error {
	if s[queueType] == nil {
		return api.Errorf(api.ErrorNotImplemented, "this release of Bivy has no broker %.80q", queueType)
	}
	return s[queueType].Require()
}

// Dial connects to the broker for a type of queue.
func (s Set) Dial(ctx context.Context, queueType string, c Client) (Conn, error) {
	if err := s.Require(queueType); err != nil {
		return nil, err
	}
	return s[queueType].Dial(ctx, c)
}

// Blocks returns the brokers that are Configurable, by the names of their blocks.
func (s Set) Blocks() map[string]any {
	blocks := map[string]any{}
	for _, b := range s {
		if c, ok := b.(Configurable); ok {
			blocks[c.Block()] = c
		}
	}
	return blocks
}

// Validate reports the mistakes in those blocks.
func (s Set) Validate() error {
	var mistakes []error
	for _, queueType := range slices.Sorted(maps.Keys(s)) {
		if c, ok := s[queueType].(Configurable); ok {
			mistakes = append(mistakes, c.Validate())
		}
	}
	return errors.Join(mistakes...)
}
