//go:build bench && linux

package bench

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// TestTLSCost alternates between two clusters that differ only in the tls block. Callers speak plain HTTP to both.
func TestTLSCost(t *testing.T) {
	const coldCalls, warmRounds = 30, 3
	cert := harness.NewCertificate(t)
	certs := harness.Project(t, map[string]string{"cert.pem": cert.Cert, "key.pem": cert.Key})
	certFile := filepath.Join(certs, "cert.pem")
	type side struct {
		cluster *harness.Cluster
		names   []string
		url     string
		cold    []time.Duration
		warm    warmSamples
	}
	secure := &side{cluster: harness.Start(t, "-config", harness.ConfigFile(t,
		fmt.Sprintf("tls {\ncert_file = %q\nkey_file = %q\n}\n", certFile, filepath.Join(certs, "key.pem"))))}
	plain := &side{cluster: harness.Start(t)}
	sides := []*side{secure, plain}
	for _, s := range sides {
		s.names = deployCold(t, s.cluster, coldPython, true, coldCalls, time.Second)
	}
	for i := range coldCalls {
		for _, s := range sides {
			time.Sleep(coldPause)
			took, err := callCold(s.cluster, s.names[i])
			require.NoError(t, err)
			s.cold = append(s.cold, took)
		}
	}
	for _, s := range sides {
		s.url = warmFunction(t, s.cluster, "node", "handler.js", warmNodeFunction)
		wrk(t, s.url, time.Second) // to warm up
	}
	for range warmRounds {
		for _, s := range sides {
			rate, p99 := wrk(t, s.url, 2*time.Second)
			s.warm.rates, s.warm.p99s = append(s.warm.rates, rate), append(s.warm.p99s, p99)
		}
	}
	report(t, row{
		Measure: fmt.Sprintf("Cold python with and without TLS (median / p99 of %d)", coldCalls), Bivy: coldSpread(secure.cold), Baseline: coldSpread(plain.cold),
		Ratio: fmt.Sprintf("%+.1f ms", (median(secure.cold)-median(plain.cold)).Seconds()*1000),
	})
	report(t, row{
		Measure: "Warm Node function with and without TLS", Bivy: secure.warm.String(), Baseline: plain.warm.String(),
		Ratio: fmt.Sprintf("%.2fx", median(secure.warm.rates)/median(plain.warm.rates)),
	})
}
