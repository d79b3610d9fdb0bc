package apiserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/archive"
)

const fetchTimeout = 10 * time.Minute

// notPublic lists the special ranges that netip's own tests leave out: shared
// address space, protocol and benchmark blocks, and ranges that embed IPv4.
var notPublic = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("168.63.129.16/32"),
	netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("::/96"),
	netip.MustParsePrefix("64:ff9b::/32"),
	netip.MustParsePrefix("2001::/32"),
	netip.MustParsePrefix("2002::/16"),
	netip.MustParsePrefix("fec0::/10"),
}

// FetchPolicy is the set of addresses that users' archive URLs may lead to.
type FetchPolicy struct {
	public   bool
	prefixes []netip.Prefix
	// hosts holds names and addresses, each alone or with a port.
	hosts []string
}

// ParseFetchPolicy reads entries that are each "public", a CIDR block, a host or a host:port.
func ParseFetchPolicy(entries []string) (*FetchPolicy, error) {
	var p FetchPolicy
	for _, entry := range entries {
		prefix, err := netip.ParsePrefix(entry)
		switch {
		case entry == "public":
			p.public = true
		case err == nil:
			p.prefixes = append(p.prefixes, prefix)
		case entry == "" || strings.ContainsAny(entry, "/* "):
			return nil, fmt.Errorf(`%q is not "public", a CIDR block, a host or a host:port`, entry)
		default:
			p.hosts = append(p.hosts, strings.ToLower(entry))
		}
	}
	return &p, nil
}

func (p *FetchPolicy) allowsHost(address string) bool {
	address = strings.ToLower(address)
	host, _, _ := net.SplitHostPort(address)
	return slices.Contains(p.hosts, address) || slices.Contains(p.hosts, host)
}

func (p *FetchPolicy) allowsAddress(address netip.AddrPort) bool {
	ip := address.Addr().Unmap().WithZone("")
	holds := func(prefix netip.Prefix) bool { return prefix.Contains(ip) }
	return slices.ContainsFunc(p.prefixes, holds) || p.allowsHost(address.String()) ||
		p.public && ip.IsGlobalUnicast() && !ip.IsPrivate() && !slices.ContainsFunc(notPublic, holds)
}

var errNotAllowed = errors.New("not allowed")

// dial checks the address that is really connected to, so neither DNS nor a redirect gets around the policy.
func (p *FetchPolicy) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 10 * time.Second}
	if !p.allowsHost(address) {
		dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
			if target, err := netip.ParseAddrPort(resolved); err != nil || !p.allowsAddress(target) {
				return errNotAllowed
			}
			return nil
		}
	}
	return dialer.DialContext(ctx, network, address)
}

func (p *FetchPolicy) open(ctx context.Context, address string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, api.Errorf(api.ErrorInvalidArgument, "%v", err)
	}
	client := http.Client{Timeout: fetchTimeout, Transport: &http.Transport{
		DialContext:           p.dial,
		DisableKeepAlives:     true,
		DisableCompression:    true,
		ResponseHeaderTimeout: time.Minute,
	}}
	shown := req.URL.Redacted()
	resp, err := client.Do(req)
	if errors.Is(err, errNotAllowed) {
		return nil, api.Errorf(api.ErrorNotAuthorized, "%s leads to an address that is not in the server's archives.allow_fetch", shown)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, api.Errorf(api.ErrorInvalidArgument, "fetching %s: %v", shown, wrapped.Err)
	}
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode != http.StatusOK:
		err = api.Errorf(api.ErrorInvalidArgument, "fetching %s: the server answered %d %s", shown, resp.StatusCode, http.StatusText(resp.StatusCode))
	case resp.ContentLength > api.MaxArchiveSize:
		err = archive.ErrUploadTooLarge
	default:
		return resp.Body, nil
	}
	_ = resp.Body.Close()
	return nil, err
}
