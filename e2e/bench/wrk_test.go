//go:build bench

package bench

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const wrkConnections = 32

var (
	wrkRate = regexp.MustCompile(`Requests/sec:\s+(\S+)`)
	wrkP99  = regexp.MustCompile(`(?m)^\s+99%\s+(\S+)`)
	// wrk prints these lines only when it has something to count. To it, 3xx is a success.
	wrkFailures = regexp.MustCompile(`Socket errors|Non-2xx`)
)

// wrk calls url over 32 connections for d, in whole seconds. One failed call fails the test.
func wrk(t *testing.T, url string, d time.Duration, flags ...string) (rate float64, p99 time.Duration) {
	t.Helper()
	args := append(flags, "-t1", fmt.Sprint("-c", wrkConnections), fmt.Sprintf("-d%ds", max(1, d/time.Second)), "--timeout", "10s", "--latency", url)
	output, err := exec.CommandContext(t.Context(), "wrk", args...).CombinedOutput()
	text := string(output)
	require.NoError(t, err, "wrk, which `make bench-tools` installs: %s", text)
	require.NotRegexp(t, wrkFailures, text)
	figure := func(pattern *regexp.Regexp) string {
		match := pattern.FindStringSubmatch(text)
		require.NotNil(t, match, "no %s in %s", pattern, text)
		return match[1]
	}
	rate, err = strconv.ParseFloat(figure(wrkRate), 64)
	require.NoError(t, err)
	require.Positive(t, rate, text)
	p99, err = time.ParseDuration(figure(wrkP99))
	require.NoError(t, err)
	return rate, p99
}
