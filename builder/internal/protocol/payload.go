package protocol

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"github.com/bivyfn/bivy/internal/nomadjob"
	"github.com/bivyfn/bivy/internal/rpc"
	"github.com/bivyfn/bivy/internal/signing"
)

// A Nomad token with read-job can read a dispatch's payload, and one with dispatch-job can write its own.
// So the task takes the cluster's key from the job, and obeys only a URL that is signed with it. And it
// makes its own token, whose digest it prints for the manager to read through Nomad.

const (
	scopeManager = "build-manager"
	// DigestPrefix starts every DigestLine.
	DigestPrefix = "bivy-build-token "
)

// Payload is what a build's job is dispatched with. It holds no secret.
type Payload struct {
	URL string `json:"url"`
	// Signature shows that URL is a manager's.
	Signature string `json:"signature"`
	Attempt   string `json:"attempt"`
}

// NewPayload names a new attempt, for the manager at url.
func NewPayload(signer *signing.Signer, url string) Payload {
	return Payload{URL: url, Attempt: rand.Text(), Signature: signer.Token(signing.Claims{Scope: scopeManager, Subject: url})}
}

// Manager checks that the payload is a manager's, and makes the token to show that manager.
// The token is good for one attempt at one build, and ends with it.
func (p Payload) Manager(publicKey, taskDir string, stdout io.Writer) (rpc.Client, error) {
	cluster, err := signing.NewVerifier(publicKey)
	if err == nil {
		_, err = cluster.Verify(p.Signature, scopeManager, p.URL)
	}
	if err != nil {
		return rpc.Client{}, fmt.Errorf("the dispatch is not from a Bivy server: %w", err)
	}
	if strings.HasPrefix(p.URL, "https:") {
		rpc.TrustServers(cluster)
	}
	token := p.Attempt + "." + rand.Text()
	return rpc.Client{URL: p.URL, Token: token}, nomadjob.PrintFirstLine(stdout, taskDir, DigestLine(token))
}

// AttemptOf returns the attempt that a token claims to be for.
func AttemptOf(token string) string {
	attempt, _, _ := strings.Cut(token, ".")
	return attempt
}

// DigestLine is what the task with this token prints first.
func DigestLine(token string) string {
	sum := sha256.Sum256([]byte(token))
	return DigestPrefix + hex.EncodeToString(sum[:])
}
