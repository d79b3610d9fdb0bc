package store

import (
	"fmt"
	"math/rand/v2"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestFirstAndCountAgreeWithSelect(t *testing.T) {
	m, random := NewMirror(nil, hclog.NewNullLogger()), rand.New(rand.NewPCG(1, 2))
	for index := range uint64(600) {
		f := function(fmt.Sprint("f", random.IntN(60)), "p")
		f.Metadata.Namespace = fmt.Sprint("n", random.IntN(2))
		pair := &consul.KVPair{Value: encode(f), ModifyIndex: index + 1}
		if random.IntN(3) == 0 {
			pair = nil
		}
		m.applyUpdate(update{pairs: map[api.Key]*consul.KVPair{api.KeyOf(f): pair}})

		for _, namespace := range []string{"n0", api.AllNamespaces} {
			keep := func(key api.Key, _ api.Object) bool {
				return key.Namespace == namespace || namespace == api.AllNamespaces
			}
			all, n := m.Select(keep), 1+random.IntN(50)
			require.Equal(t, all[:min(n, len(all))], m.First(n, keep))
			require.Equal(t, len(all), m.Count(api.KindFunction, namespace))
			require.Zero(t, m.Count(api.KindRoute, namespace))
		}
	}
}

func TestAValueIsReadHoweverItsEnvelopeIsWritten(t *testing.T) {
	for _, text := range []string{`{"format":1,"value":7}`, `{"value": 7, "format": 1}`, `{"format":1,"value":7,"later":{}}`} {
		var got int
		require.NoError(t, decode("k", []byte(text), &got), text)
		require.Equal(t, 7, got, text)
	}
	for _, text := range []string{`{"format":1,"value":7`, `{"format":1,"value":}`, `{"format":1,"value":"7"}`} {
		require.ErrorContains(t, decode("k", []byte(text), new(int)), "k is damaged", text)
	}
}
