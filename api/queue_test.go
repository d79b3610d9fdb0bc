package api

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestQueueValidation(t *testing.T) {
	check := func(spec QueueSpec) (*Queue, error) {
		spec.Function = FunctionReference{Name: "f"}
		q := &Queue{Metadata: Metadata{Name: "q"}, Spec: spec}
		q.SetDefaults()
		return q, q.Validate()
	}
	q, err := check(QueueSpec{Topic: "bivy-shop.orders_1"})
	require.NoError(t, err)
	require.Equal(t, QueueJetStream, q.Spec.Type)
	require.Equal(t, DefaultMaxRetries, *q.Spec.MaxRetries)
	q, err = check(QueueSpec{Topic: "a", MaxRetries: new(0)})
	require.NoError(t, err)
	require.Zero(t, *q.Spec.MaxRetries)

	for _, topic := range []string{
		"bivy", "bivy.async.x", "$JS.API.INFO", "_INBOX.x", "_STAN.discover", "a.*", ">", "a..b", ".a", "a.", "..", "a b", "a/b", "a\r\n", strings.Repeat("a", 201),
	} {
		_, err := check(QueueSpec{Topic: topic})
		require.ErrorContains(t, err, "topic: ", topic)
		_, err = check(QueueSpec{Topic: "in", ResponseTopic: topic, ErrorTopic: topic})
		require.Len(t, err, 2, topic)
	}
	for want, spec := range map[string]QueueSpec{
		"topic: is required":          {},
		"response_topic: must differ": {Topic: "a", ResponseTopic: "a"},
		"error_topic: must differ":    {Topic: "a", ErrorTopic: "a"},
		"type: must be one of":        {Topic: "a", Type: "no-such-broker"},
		"max_retries: must be":        {Topic: "a", MaxRetries: new(-1)},
		"content_type: ":              {Topic: "a", ContentType: "json"},
	} {
		_, err := check(spec)
		require.ErrorContains(t, err, want)
	}
}
