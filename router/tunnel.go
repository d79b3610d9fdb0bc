package router

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/bivyfn/bivy/internal/runtimes/proc"
	"github.com/bivyfn/bivy/internal/stall"
)

// upgradeProtocol is what the caller asks to switch to, or "". HTTP/2 is never
// passed on: requests inside it would escape the rules on paths and headers.
func (c *call) upgradeProtocol() string {
	if c.length != 0 || !httpguts.HeaderValuesContainsToken(c.req.Header["Connection"], "upgrade") {
		return ""
	}
	protocol := c.req.Header.Get("Upgrade")
	if lower := strings.ToLower(protocol); strings.Contains(lower, "h2") || strings.Contains(lower, "http/") {
		return ""
	}
	return protocol
}

// tunnel joins the caller to the function after a 101. It holds the slot, free
// of the function's timeout, until either side closes or the router stops.
func (x *exchange) tunnel(resp *http.Response) *failure {
	if x.protocol == "" {
		return errBadReply
	}
	header := http.Header{"Connection": {"Upgrade"}}
	x.copyHeaders(header, resp.Header)
	header["Upgrade"] = resp.Header["Upgrade"]
	caller, buffered, err := x.control().Hijack()
	if err != nil {
		return errBadReply
	}
	x.status = http.StatusSwitchingProtocols
	x.unwatch()
	function, timeout := x.slot.conn, time.Duration(x.target.version.Spec.Timeout)
	closeBoth := func() {
		_ = caller.Close()
		_ = function.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(x.router.stopping, closeBoth)()

	// From here on any error just ends the tunnel, which both sides see.
	_ = function.SetDeadline(time.Time{})
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = header.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	_ = buffered.Flush()
	r := proc.Relay{
		Caller: caller, FromCaller: buffered.Reader, Server: function, FromServer: x.in, Linger: linger,
		// While a write is blocked, nobody would see the caller leave.
		ToServer: stall.Writer(function, timeout),
		UploadFailed: func(err error) {
			if errors.Is(err, os.ErrDeadlineExceeded) {
				resetOnClose(function, true)
			}
		},
	}
	r.Start()
	select {
	case <-r.Uploaded(): // The function gets a moment to finish its answer.
	case <-r.Downloaded():
		closeBoth()
	}
	r.Finish()
	return nil
}
