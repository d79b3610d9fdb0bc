package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/signing"
)

func TestOnlyConsulsWordTurnsEncryptionOff(t *testing.T) {
	signer, err := signing.NewSigner(make([]byte, signing.SeedSize))
	require.NoError(t, err)
	listed := []discovery.Peer{
		{Address: "old:1"}, {Address: "old-with-tls:1", TLS: true}, {Address: "new:1", EncryptsRPC: true},
		{Address: "upgraded:1"}, {Address: "upgraded:1", EncryptsRPC: true},
	}
	for _, required := range []bool{false, true} {
		s := New(Config{Signer: signer, RequireTLS: required})
		s.listed.Store(&listed)
		require.Equal(t, required, s.takesTLS("old:1"))
		for _, address := range []string{"old-with-tls:1", "new:1", "upgraded:1", "unlisted:1"} {
			require.Equal(t, "https://"+address, s.Client(address).URL)
		}
	}
}
