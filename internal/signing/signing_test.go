package signing

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func signerFrom(t *testing.T, fill byte) *Signer {
	signer, err := NewSigner(bytes.Repeat([]byte{fill}, SeedSize))
	require.NoError(t, err)
	return signer
}

func TestVerify(t *testing.T) {
	signer, claims := signerFrom(t, 1), Claims{Scope: "call", Subject: "a", Term: 7}
	verifier, err := NewVerifier(signer.PublicKey())
	require.NoError(t, err)
	token := signer.Token(claims)
	body, _, _ := strings.Cut(signer.Token(Claims{Scope: "call", Subject: "a", Term: 8}), ".")
	_, signature, _ := strings.Cut(token, ".")

	for range 2 { // the second round meets the cache
		got, err := verifier.Verify(token, "call", "a")
		require.NoError(t, err)
		require.Equal(t, claims, got)

		for _, c := range []struct{ token, scope, subject, want string }{
			{token, "control", "a", "something else"},
			{token, "call", "b", "something else"},
			{signer.TokenUntil(claims, time.Now().Add(-time.Minute)), "call", "a", "expired"},
			{signerFrom(t, 2).Token(claims), "call", "a", "not signed"},
			{body + "." + signature, "call", "a", "not signed"},
			{body, "call", "a", "not signed"},
			{"", "", "", "missing"},
		} {
			_, err := verifier.Verify(c.token, c.scope, c.subject)
			require.ErrorContains(t, err, c.want)
		}
	}
}

func TestMalformedKeysAreRefused(t *testing.T) {
	_, err := NewSigner([]byte("short"))
	require.ErrorContains(t, err, "length")
	for _, key := range []string{"", "c2hvcnQ", "!"} {
		_, err := NewVerifier(key)
		require.ErrorContains(t, err, "malformed")
	}
}
