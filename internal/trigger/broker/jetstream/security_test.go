package jetstream

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/trigger/broker"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
	"github.com/bivyfn/bivy/internal/trigger/triggertest"
)

func TestNATSCredentialsAndTLS(t *testing.T) {
	cert, key := natsCertificate(t)
	client := broker.Client{Durable: "uid", Name: "uid"}
	for name, secure := range map[string]func(*testing.T, *natsserver.Options, *natsconn.Config){
		"token": func(_ *testing.T, o *natsserver.Options, c *natsconn.Config) {
			o.Authorization, c.Token = "secret", "secret"
		},
		"password": func(_ *testing.T, o *natsserver.Options, c *natsconn.Config) {
			o.Username, o.Password, c.User, c.Password = "bivy", "secret", "bivy", "secret"
		},
		"credentials file": natsOperator,
	} {
		t.Run(name, func(t *testing.T) {
			tlsConfig, err := natsserver.GenTLSConfig(&natsserver.TLSConfigOpts{CertFile: cert, KeyFile: key, CaFile: cert, Verify: true})
			require.NoError(t, err)
			options := &natsserver.Options{
				Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true,
				TLSConfig: tlsConfig, TLSVerify: true, TLSTimeout: 30, AuthTimeout: 30,
			}
			config := natsconn.Config{CAFile: cert, CertFile: cert, KeyFile: key}
			secure(t, options, &config)
			server, err := natsserver.NewServer(options)
			require.NoError(t, err)
			server.Start()
			defer server.WaitForShutdown()
			defer server.Shutdown()
			require.True(t, server.ReadyForConnections(triggertest.Timeout))
			config.URL = server.ClientURL()

			conn, err := Broker{&config}.Dial(t.Context(), client)
			require.NoError(t, err)
			defer conn.Close()
			require.NoError(t, conn.(broker.Preparer).Prepare(t.Context(), "in"))
			require.NoError(t, conn.Publish(t.Context(), "in", broker.Content{Data: []byte("hello")}))

			anonymous := natsconn.Config{URL: config.URL, CAFile: cert, CertFile: cert, KeyFile: key}
			_, err = Broker{&anonymous}.Dial(t.Context(), client)
			require.Error(t, err)
			config.CAFile = ""
			_, err = Broker{&config}.Dial(t.Context(), client)
			require.ErrorContains(t, err, "certificate")
		})
	}
}

func natsFile(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

// natsCertificate makes one that serves as the authority's, the server's and the client's.
func natsCertificate(t *testing.T) (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return natsFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		natsFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func natsOperator(t *testing.T, options *natsserver.Options, config *natsconn.Config) {
	create := func(prefix nkeys.PrefixByte) (nkeys.KeyPair, string) {
		pair, err := nkeys.CreatePair(prefix)
		require.NoError(t, err)
		public, err := pair.PublicKey()
		require.NoError(t, err)
		return pair, public
	}
	sign := func(claims jwt.Claims, issuer nkeys.KeyPair) string {
		token, err := claims.Encode(issuer)
		require.NoError(t, err)
		return token
	}
	operator, operatorID := create(nkeys.PrefixByteOperator)
	_, systemID := create(nkeys.PrefixByteAccount)
	account, accountID := create(nkeys.PrefixByteAccount)
	user, userID := create(nkeys.PrefixByteUser)

	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.DiskStorage = jwt.NoLimit
	resolver := &natsserver.MemAccResolver{}
	require.NoError(t, resolver.Store(systemID, sign(jwt.NewAccountClaims(systemID), operator)))
	require.NoError(t, resolver.Store(accountID, sign(claims, operator)))
	options.TrustedKeys, options.SystemAccount, options.AccountResolver = []string{operatorID}, systemID, resolver

	seed, err := user.Seed()
	require.NoError(t, err)
	credentials, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	require.NoError(t, err)
	config.CredentialsFile = natsFile(t, credentials)
}
