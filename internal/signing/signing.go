// Package signing issues and checks the tokens that Bivy's parts show each
// other. Servers hold the private key; allocations get only the public one.
package signing

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// SeedSize is the length of the secret that a Signer is made from.
const SeedSize = ed25519.SeedSize

const (
	// lifetime is long enough to cover clocks that differ between nodes.
	lifetime  = time.Hour
	cacheSize = 4096
)

var encoding = base64.RawURLEncoding

// Claims is what a token allows.
type Claims struct {
	// Scope is the kind of access, and Subject the one thing that it is for.
	Scope   string `json:"scope"`
	Subject string `json:"sub,omitempty"`
	// Term is that of the leader who asked for the token.
	Term uint64 `json:"term,omitempty"`
}

type payload struct {
	Claims
	Expires int64 `json:"exp"`
}

type issued struct {
	token string
	renew time.Time
}

// Signer issues tokens. It is safe for concurrent use.
type Signer struct {
	key      ed25519.PrivateKey
	recent   *lru.Cache[Claims, issued]
	verifier *Verifier
}

// NewSigner takes a secret of SeedSize bytes.
func NewSigner(seed []byte) (*Signer, error) {
	if len(seed) != SeedSize {
		return nil, errors.New("the signing key has the wrong length")
	}
	recent, err := lru.New[Claims, issued](cacheSize)
	if err != nil {
		return nil, err
	}
	s := &Signer{key: ed25519.NewKeyFromSeed(seed), recent: recent}
	s.verifier, err = NewVerifier(s.PublicKey())
	return s, err
}

// Verifier checks what s has signed.
func (s *Signer) Verifier() *Verifier { return s.verifier }

// PublicKey is the text that NewVerifier takes.
func (s *Signer) PublicKey() string {
	return encoding.EncodeToString(s.key[ed25519.SeedSize:])
}

// Token returns a token that lasts half an hour or more. Tokens are reused, so
// it is cheap enough for every connection.
func (s *Signer) Token(claims Claims) string {
	now := time.Now()
	if cached, ok := s.recent.Get(claims); ok && now.Before(cached.renew) {
		return cached.token
	}
	token := s.TokenUntil(claims, now.Add(lifetime))
	s.recent.Add(claims, issued{token, now.Add(lifetime / 2)})
	return token
}

// TokenUntil returns a token that ends at a given time.
func (s *Signer) TokenUntil(claims Claims, expires time.Time) string {
	body, _ := json.Marshal(payload{claims, expires.Unix()}) // strings and numbers always encode
	return encoding.EncodeToString(body) + "." + encoding.EncodeToString(ed25519.Sign(s.key, body))
}

// Verifier checks tokens. It is safe for concurrent use.
type Verifier struct {
	key     ed25519.PublicKey
	genuine *lru.Cache[string, payload]
}

// NewVerifier takes a Signer's public key.
func NewVerifier(publicKey string) (*Verifier, error) {
	key, err := encoding.DecodeString(publicKey)
	if err != nil || len(key) != ed25519.PublicKeySize {
		return nil, errors.New("the public key is malformed")
	}
	genuine, err := lru.New[string, payload](cacheSize)
	return &Verifier{key, genuine}, err
}

// Verify returns the claims of a token that is genuine, current, and for this scope and subject.
func (v *Verifier) Verify(token, scope, subject string) (Claims, error) {
	p, ok := v.genuine.Get(token)
	if !ok {
		head, tail, _ := strings.Cut(token, ".")
		body, bodyErr := encoding.DecodeString(head)
		signature, signatureErr := encoding.DecodeString(tail)
		if bodyErr != nil || signatureErr != nil || !ed25519.Verify(v.key, body, signature) || json.Unmarshal(body, &p) != nil {
			return Claims{}, errors.New("the token is missing or was not signed by this cluster")
		}
		v.genuine.Add(token, p)
	}
	if p.Scope != scope || p.Subject != subject {
		return Claims{}, errors.New("the token is for something else")
	}
	if time.Now().Unix() > p.Expires {
		return Claims{}, errors.New("the token has expired; check that the nodes' clocks agree")
	}
	return p.Claims, nil
}
