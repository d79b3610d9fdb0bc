package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

func TestOrdersExampleRunsAsItsReadmeSays(t *testing.T) {
	terminal := docCheckout(t)
	followDocPage(t, terminal, "examples/orders/README.md")
	c := terminal.Cluster

	conn, err := nats.Connect(c.NATSURL, nats.Timeout(harness.Patience))
	require.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(harness.Patience))
	require.NoError(t, err)
	last := func(topic string) string {
		name, err := js.StreamNameBySubject(t.Context(), topic)
		require.NoError(t, err)
		stream, err := js.Stream(t.Context(), name)
		require.NoError(t, err)
		message, err := stream.GetLastMsgForSubject(t.Context(), topic)
		require.NoError(t, err)
		return string(message.Data)
	}
	signature := hmac.New(sha256.New, []byte("demo-signing-key"))
	signature.Write([]byte("A1:tent:24900"))
	assert.JSONEq(t, fmt.Sprintf(`{"id": "A1", "item": "tent", "cents": 24900, "signature": "%x"}`, signature.Sum(nil)), last("receipts"))
	assert.Contains(t, last("orders-failed"), "we do not sell kayak")

	for _, refused := range []struct {
		key, body string
		status    int
	}{
		{"wrong", `{"id": "A3", "item": "tent"}`, http.StatusUnauthorized},
		{"demo-api-key", `{"id": "A3"}`, http.StatusBadRequest},
		{"demo-api-key", `[]`, http.StatusBadRequest},
		{"demo-api-key", `not JSON`, http.StatusBadRequest},
	} {
		got, err := c.Send(http.MethodPost, "/orders", refused.body, http.Header{"Authorization": {"Bearer " + refused.key}})
		require.NoError(t, err)
		assert.Equal(t, refused.status, got.Status, got.Body)
	}
	assert.Contains(t, last("orders"), "kayak", "no refused order is queued")
}
