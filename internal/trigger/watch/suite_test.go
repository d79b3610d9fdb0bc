package watch

import (
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/triggertest"
)

func keyWatch() *api.Watch {
	return &api.Watch{Metadata: api.Metadata{Name: "keys"}, Spec: api.WatchSpec{Source: api.WatchConsulKV, Prefix: "app/", Function: triggertest.Target}}
}

func TestSuite(t *testing.T) {
	triggertest.Run(t, func(r *triggertest.Rig) triggertest.Kind {
		return triggertest.Kind{
			Trigger: keyWatch(), Source: New(&Config{AllowPrefixes: []string{"app/"}}, nil, r.Consul),
			Fire: func(word string) {
				_, err := r.Consul.KV().Put(&consul.KVPair{Key: "app/" + word}, nil)
				require.NoError(r, err)
			},
		}
	})
}
