//go:build bench && linux

package bench

import (
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

const streamedSize = 500 * megabyte

// TestLargeBody has each runtime echo a body that no process has room for.
func TestLargeBody(t *testing.T) {
	cert := harness.NewCertificate(t)
	certs := harness.Project(t, map[string]string{"cert.pem": cert.Cert, "key.pem": cert.Key})
	c := harness.Start(t)
	c.MustRun(t, "apply", filepath.Join(harness.Root(t), "e2e", "testdata", "streaming"))
	secure := c.StartServer(t, "router", "-config", harness.ConfigFile(t, fmt.Sprintf("router {\n tls {\n cert_file = %q\n key_file = %q\n }\n}\n",
		filepath.Join(certs, "cert.pem"), filepath.Join(certs, "key.pem"))))
	for _, runtime := range []string{"python", "node", "go", "binary"} {
		echoLargeBody(t, cert.Client(t, false), c.RouterAddr+"/"+runtime, "HTTP/1.1")
	}
	echoLargeBody(t, cert.Client(t, true), secure.RouterAddr+"/go", "HTTP/2.0")

	reportPeak := func(name string, peak, limit int64) {
		report(t, row{
			Measure: "500 MB body echoed: " + name + " at its peak", Bivy: fmt.Sprintf("%.1f MB", float64(peak)/megabyte),
			Target: fmt.Sprintf("under %d MB", limit/megabyte), Holds: peak > 0 && peak < limit,
		})
	}
	reportPeak("server, HTTP/1.1", peakResident(t, c.PID()), residentLimit)
	reportPeak("router, HTTP/2", peakResident(t, secure.PID()), residentLimit)
	var largest int64
	for _, pid := range allocationProcesses(t, c) {
		if !slices.ContainsFunc(commandLine(pid), func(arg string) bool { return strings.HasSuffix(arg, "nomad") }) {
			largest = max(largest, peakResident(t, pid))
		}
	}
	// Node leaves tens of megabytes of buffers to its collector.
	reportPeak("the largest worker or runtime", largest, 2*residentLimit)
}

func echoLargeBody(t *testing.T, client *http.Client, url, proto string) {
	sent, received := crc32.NewIEEE(), crc32.NewIEEE()
	body := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), streamedSize), sent)
	resp, err := client.Post(url, "application/x-stream", body)
	require.NoError(t, err)
	defer resp.Body.Close()
	require.Equal(t, proto+" 200 OK", resp.Proto+" "+resp.Status)
	n, err := io.Copy(received, resp.Body)
	require.NoError(t, err)
	require.EqualValues(t, streamedSize, n)
	require.Equal(t, sent.Sum32(), received.Sum32())
}
