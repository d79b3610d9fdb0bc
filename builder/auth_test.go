package builder

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/builder/internal/protocol"
	"github.com/bivyfn/bivy/internal/signing"
)

func TestATaskObeysOnlyItsOwnClustersManager(t *testing.T) {
	signer := func(seed byte) *signing.Signer {
		signer, err := signing.NewSigner(bytes.Repeat([]byte{seed}, signing.SeedSize))
		require.NoError(t, err)
		return signer
	}
	const url = "http://127.0.0.1:4681/builds"
	ours := signer(1)
	key := ours.PublicKey()
	redirected := protocol.NewPayload(ours, url)
	redirected.URL = "http://127.0.0.1:9999/builds"
	var printed strings.Builder
	for _, forged := range []protocol.Payload{redirected, protocol.NewPayload(signer(2), url), {URL: url}} {
		_, err := forged.Manager(key, t.TempDir(), &printed)
		require.ErrorContains(t, err, "not from a Bivy server")
	}

	payload := protocol.NewPayload(ours, url)
	genuine, err := payload.Manager(key, t.TempDir(), &printed)
	require.NoError(t, err)
	require.NotContains(t, printed.String(), genuine.Token)
	p := &taskAuth{line: strings.TrimSpace(printed.String())}
	copied, err := payload.Manager(key, t.TempDir(), &printed)
	require.NoError(t, err)
	require.NoError(t, p.check(t.Context(), nil, genuine.Token))
	require.ErrorIs(t, p.check(t.Context(), nil, copied.Token), errNotABuild)
}
