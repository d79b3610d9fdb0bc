package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
)

// DefaultAddress is where the API listens unless told otherwise.
const DefaultAddress = "http://127.0.0.1:4680"

// TokenHeader carries the caller's Nomad token.
const TokenHeader = "X-Nomad-Token"

// Config says how a Client reaches the API.
type Config struct {
	Address   string
	Namespace string
	// Token is a Nomad ACL token.
	Token string
	// CACert is a PEM file of the only authorities to trust at an https Address. Without it, the
	// system's are. It is not used if HTTPClient has a Transport.
	CACert string
	// HTTPClient is optional. Its redirect policy is not used.
	HTTPClient *http.Client
}

// DefaultConfig reads BIVY_ADDR, BIVY_CACERT or else NOMAD_CACERT, NOMAD_NAMESPACE and NOMAD_TOKEN.
func DefaultConfig() Config {
	return Config{
		Address:   cmp.Or(os.Getenv("BIVY_ADDR"), DefaultAddress),
		Namespace: cmp.Or(os.Getenv("NOMAD_NAMESPACE"), DefaultNamespace),
		Token:     os.Getenv("NOMAD_TOKEN"),
		CACert:    cmp.Or(os.Getenv("BIVY_CACERT"), os.Getenv("NOMAD_CACERT")),
	}
}

// Client calls the API, in one namespace. It is safe for concurrent use.
type Client struct {
	address, namespace, token string
	http                      http.Client
}

// NewClient checks the configuration. It does not connect.
func NewClient(config Config) (*Client, error) {
	address := cmp.Or(config.Address, DefaultAddress)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	if !isWebURL(address) {
		return nil, Errorf(ErrorInvalidArgument, "address %q is not an http or https URL", config.Address)
	}
	c := &Client{
		address:   strings.TrimRight(address, "/"),
		namespace: cmp.Or(config.Namespace, DefaultNamespace),
		token:     config.Token,
	}
	if config.HTTPClient != nil {
		c.http = *config.HTTPClient
	}
	if config.CACert != "" && c.http.Transport == nil && strings.HasPrefix(strings.ToLower(address), "https:") {
		var err error
		if c.http.Transport, err = transportTrusting(config.CACert); err != nil {
			return nil, err
		}
	}
	// A function's redirect is its answer, and following it would pass the token on.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// Namespace is the namespace that the client works in.
func (c *Client) Namespace() string { return c.namespace }

// InNamespace returns a client like c for another namespace.
func (c *Client) InNamespace(namespace string) *Client {
	other := *c
	other.namespace = cmp.Or(namespace, c.namespace)
	return &other
}

// Status describes the platform.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	return fetch[Status](ctx, c, http.MethodGet, "/v1/status", nil, nil)
}

// Sync returns once every router has seen all that was written before the call.
func (c *Client) Sync(ctx context.Context) error {
	return c.call(ctx, http.MethodPost, "/v1/sync", nil, nil, nil)
}

func fetch[T any](ctx context.Context, c *Client, method, path string, query url.Values, in any) (*T, error) {
	var out T
	if err := c.call(ctx, method, path, query, in, &out); err != nil {
		return nil, err
	}
	return &out, nil
}

// call sends in and reads out as JSON. Either may be nil.
func (c *Client) call(ctx context.Context, method, path string, query url.Values, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	req, err := c.newRequest(ctx, method, path, query, &body)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.expectSuccess(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if out == nil {
		return nil
	}
	if err := json.NewDecoder(resp.Body).Decode(out); err != nil {
		return fmt.Errorf("reading the reply from %s: %w", c.address, err)
	}
	return nil
}

func (c *Client) newRequest(ctx context.Context, method, path string, query url.Values, body io.Reader) (*http.Request, error) {
	if query == nil {
		query = url.Values{}
	}
	query.Set("namespace", c.namespace)
	req, err := http.NewRequestWithContext(ctx, method, c.address+path+"?"+query.Encode(), body)
	if err != nil {
		return nil, Errorf(ErrorInvalidArgument, "%v", err)
	}
	if c.token != "" {
		req.Header.Set(TokenHeader, c.token)
	}
	return req, nil
}

func (c *Client) send(req *http.Request) (*http.Response, error) {
	resp, err := c.http.Do(req)
	if err == nil {
		return resp, nil
	}
	if cause := req.Context().Err(); cause != nil {
		return nil, cause
	}
	if mistake := c.tlsMistake(err); mistake != nil {
		return nil, mistake
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return nil, &Error{Code: ErrorUnavailable, Message: fmt.Sprintf("no answer from Bivy at %s: %v", c.address, err), unanswered: true}
}

func (c *Client) expectSuccess(req *http.Request) (*http.Response, error) {
	resp, err := c.send(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, c.failure(resp)
	}
	return resp, nil
}

// failure reads and closes an error reply.
func (c *Client) failure(resp *http.Response) error {
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20)) // what is cut short does not parse
	var failure Error
	if json.Unmarshal(body, &failure) == nil && failure.Message != "" {
		return &failure
	}
	if wantsTLS(resp.StatusCode, body) {
		return Errorf(ErrorInvalidArgument, "%s speaks only TLS; use %s", c.address, strings.Replace(c.address, "http:", "https:", 1))
	}
	if resp.Request.Method == http.MethodHead && resp.StatusCode == http.StatusNotFound {
		return Errorf(ErrorNotFound, "%s", resp.Request.URL.Path)
	}
	return Errorf(ErrorInternal, "%s answered %q, not as Bivy's API does", c.address, resp.Status)
}

// download streams the reply to a GET. The caller closes it.
func (c *Client) download(ctx context.Context, path string) (io.ReadCloser, error) {
	req, err := c.newRequest(ctx, http.MethodGet, path, nil, nil)
	if err != nil {
		return nil, err
	}
	resp, err := c.expectSuccess(req)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}
