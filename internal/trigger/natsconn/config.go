// Package natsconn connects to NATS and sets up streams, for the two NATS brokers and the store of calls.
package natsconn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/api"
)

// Config is the server's nats block. Without a URL, queues and async calls are refused.
type Config struct {
	// URL may list several servers, with commas between.
	URL             string `hcl:"url,optional"`
	CredentialsFile string `hcl:"credentials_file,optional"`
	Token           string `hcl:"token,optional"`
	User            string `hcl:"user,optional"`
	Password        string `hcl:"password,optional"`
	CAFile          string `hcl:"ca_file,optional"`
	CertFile        string `hcl:"cert_file,optional"`
	KeyFile         string `hcl:"key_file,optional"`
	// Replicas is how many copies are kept of the streams that Bivy creates. Unset, it is as many as can be had, up to three.
	Replicas int `hcl:"replicas,optional"`
	// StreamingCluster is the ID of the NATS Streaming cluster behind URL.
	StreamingCluster string `hcl:"streaming_cluster,optional"`
}

// Validate reports all mistakes together.
func (c *Config) Validate() error {
	var mistakes []error
	if (c.CertFile == "") != (c.KeyFile == "") {
		mistakes = append(mistakes, errors.New("nats: give cert_file and key_file together"))
	}
	if c.Password != "" && c.User == "" {
		mistakes = append(mistakes, errors.New("nats.password: needs nats.user"))
	}
	if c.Replicas < 0 || c.Replicas > 5 {
		mistakes = append(mistakes, errors.New("nats.replicas: must be between 1 and 5"))
	}
	return errors.Join(mistakes...)
}

// Require fails if the server has no NATS.
func (c *Config) Require() error {
	if c.URL == "" {
		return api.Errorf(api.ErrorNotImplemented, "queues and async calls need NATS: set nats.url in the server's configuration")
	}
	return nil
}

// Connect returns a connection that reconnects for as long as it is open.
func (c *Config) Connect(name string, more ...nats.Option) (*nats.Conn, error) {
	if err := c.Require(); err != nil {
		return nil, err
	}
	options := []nats.Option{
		nats.Name(name), nats.Timeout(10 * time.Second), nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond), nats.PingInterval(5 * time.Second),
		nats.Token(c.Token), nats.UserInfo(c.User, c.Password),
	}
	if c.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(c.CredentialsFile))
	}
	if c.CAFile != "" {
		options = append(options, nats.RootCAs(c.CAFile))
	}
	if c.CertFile != "" {
		options = append(options, nats.ClientCert(c.CertFile, c.KeyFile))
	}
	conn, err := nats.Connect(c.URL, append(options, more...)...)
	if err != nil {
		return nil, api.Errorf(api.ErrorUnavailable, "NATS: %v", err)
	}
	return conn, nil
}

// Probe connects as a server would, checks that JetStream is on, and returns the server's version.
func (c *Config) Probe(ctx context.Context) (string, error) {
	conn, err := c.Connect("bivy-doctor")
	if err != nil {
		return "", err
	}
	defer conn.Close()
	streams, err := jetstream.New(conn)
	if err == nil {
		_, err = streams.AccountInfo(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("JetStream: %w", err)
	}
	return conn.ConnectedServerVersion(), nil
}
