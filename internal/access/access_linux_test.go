package access

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

var (
	names    = []string{"default", "shop", "shop-dev", "web-dev"}
	patterns = append([]string{"*", "shop*", "*-dev", "*p-*", "s*v", "s**", "*e*"}, names...)
)

func randomPolicy(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var text strings.Builder
	for _, i := range random.Perm(len(patterns))[:3] {
		fmt.Fprintf(&text, "namespace %q {\n%s\n}\n", patterns[i], pick(`policy = "read"`, `policy = "write"`, `policy = "write"`, `policy = "deny"`,
			`capabilities = ["submit-job"]`, `capabilities = ["list-jobs", "dispatch-job"]`, `capabilities = ["read-job", "deny"]`))
	}
	for _, i := range random.Perm(len(patterns))[:2] {
		fmt.Fprintf(&text, "host_volume %q { policy = %q }\n", patterns[i], pick("read", "write", "deny"))
	}
	for _, scope := range []string{"node", "plugin"} {
		if level := pick("", "read", "read", "deny", map[string]string{"node": "write", "plugin": "list"}[scope]); level != "" {
			fmt.Fprintf(&text, "%s { policy = %q }\n", scope, level)
		}
	}
	return text.String()
}

// submit tries a job that Nomad turns down, after its ACL checks, for its index.
func (a *agent) submit(t *testing.T, token, namespace string, volume *api.Volume) bool {
	group := nomad.NewTaskGroup("g", 1).AddTask(nomad.NewTask("t", "exec"))
	if v := volume; v != nil {
		asked := &nomad.VolumeRequest{Name: "v", Type: v.Type, Source: v.Source, ReadOnly: v.ReadOnly}
		if v.Type == "csi" {
			asked.AccessMode, asked.AttachmentMode = "single-node-writer", "file-system"
		}
		group.Volumes = map[string]*nomad.VolumeRequest{"v": asked}
	}
	job := nomad.NewBatchJob("trial", "trial", "global", 50).AddTaskGroup(group)
	job.Namespace = &namespace
	_, _, err := a.Jobs().EnforceRegister(job, 1<<40, &nomad.WriteOptions{AuthToken: token, Namespace: namespace})
	require.Regexp(t, "Permission denied|job does not exist", err)
	return !saysDenied(err)
}

func TestCallersMayDoWhatNomadAllows(t *testing.T) {
	t.Parallel()
	a := startAgent(t, true)
	guard := NewGuard(a.Client, true, hclog.NewNullLogger())
	identify := func(token string) *Caller {
		caller, err := guard.Identify(t.Context(), token)
		require.NoError(t, err)
		return caller
	}
	for _, name := range names[1:] {
		_, err := a.Namespaces().Register(&nomad.Namespace{Name: name}, nil)
		require.NoError(t, err)
	}

	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		direct, indirect := randomPolicy(random), randomPolicy(random)
		token := a.token(t, direct, indirect).SecretID
		caller, policies := identify(token), direct+"\n"+indirect
		_, _, err := a.Nodes().List(&nomad.QueryOptions{AuthToken: token})
		require.Equal(t, !saysDenied(err), caller.requireNodes() == nil, policies)
		for _, name := range names {
			q := &nomad.QueryOptions{AuthToken: token, Namespace: name}
			_, _, reading := a.Jobs().Info("none", q)
			_, _, listing := a.Jobs().List(q)
			_, _, dispatching := a.Jobs().Dispatch("none", nil, nil, "", &nomad.WriteOptions{AuthToken: token, Namespace: name})
			for c, allowed := range map[Capability]bool{
				ReadJob: !saysDenied(reading), ListJobs: !saysDenied(listing), DispatchJob: !saysDenied(dispatching), SubmitJob: a.submit(t, token, name, nil),
			} {
				require.Equal(t, allowed, caller.May(name, c), "%s in %s:\n%s", c, name, policies)
				require.True(t, allowed || !caller.May(api.AllNamespaces, c), "%s in %s:\n%s", c, name, policies)
			}
			for _, v := range []api.Volume{{Type: "csi", Source: name}, {Type: "host", Source: name}, {Type: "host", Source: name, ReadOnly: true}} {
				require.Equal(t, a.submit(t, token, name, &v), caller.May(name, SubmitJob) && caller.requireVolume(name, v) == nil, "%+v:\n%s", v, policies)
			}
		}
	}

	caller := identify(a.token(t, `namespace "shop" {
  policy = "write"
  variables {
    path "*" { capabilities = ["deny"] }
    path "db/*" { capabilities = ["read"] }
  }
}`).SecretID)
	require.True(t, caller.May("shop", ReadLogs))
	require.NoError(t, caller.requireVariable(t.Context(), "shop", "db/main"))
	require.ErrorContains(t, caller.requireVariable(t.Context(), "shop", "mail"), `lacks read on the variable "mail" in the namespace "shop"`)
	require.Error(t, caller.requireVariable(t.Context(), "default", "db/main"))
	require.Error(t, caller.RequireManagement())
	require.NotContains(t, fmt.Sprintf("%v %+v", caller, *caller), caller.token)
	require.NoError(t, identify(a.secret).RequireManagement())

	// The guard's own client has a management token, which must not stand in for a missing one.
	require.ErrorContains(t, identify("").Require("shop", ReadJob), "no Nomad token")
	for _, unknown := range []string{uuid.NewString(), "nonsense", "ACL support disabled", "a.b.c"} {
		caller, err := guard.Identify(t.Context(), unknown)
		if err == nil {
			err = caller.RequireSomewhere(ReadJob)
		}
		require.True(t, api.HasCode(err, api.ErrorNotAuthorized), "%s: %v", unknown, err)
	}

	revoked := a.token(t, `namespace "*" { policy = "read" }`)
	require.True(t, identify(revoked.SecretID).May(api.AllNamespaces, ReadJob))
	_, err := a.ACLTokens().Delete(revoked.AccessorID, nil)
	require.NoError(t, err)
	expiring, _, err := a.ACLTokens().Create(&nomad.ACLToken{Type: "management", ExpirationTTL: time.Second}, nil)
	require.NoError(t, err)
	a.policy(t, "anonymous", `namespace "shop" { policy = "read" }`)
	eventually(t, func(c *assert.CollectT) {
		for _, token := range []string{revoked.SecretID, expiring.SecretID} {
			_, err := guard.Identify(t.Context(), token)
			assert.ErrorContains(c, err, "unknown to Nomad, or has expired")
		}
		anonymous, err := guard.Identify(t.Context(), "")
		require.NoError(c, err)
		assert.True(c, anonymous.May("shop", ReadJob))
		assert.False(c, anonymous.May("shop", SubmitJob, ReadLogs))
	})
}

func TestOnlyNomadsWordOpensTheAPI(t *testing.T) {
	t.Parallel()
	a := startAgent(t, false)
	local, exposed := NewGuard(a.Client, true, hclog.NewNullLogger()), NewGuard(a.Client, false, hclog.NewNullLogger())
	ended := make(chan error, 1)
	go func() { ended <- local.Run(t.Context()) }()
	t.Cleanup(func() { <-ended })
	isOpen := func(g *Guard) bool {
		caller, err := g.Identify(t.Context(), "")
		return err == nil && caller.Unlimited()
	}
	require.True(t, isOpen(local))
	_, err := exposed.Identify(t.Context(), "")
	require.ErrorContains(t, err, "ACLs are off")

	a.stop()
	require.True(t, isOpen(local), "an outage does not turn ACLs on")
	_, err = NewGuard(a.Client, true, hclog.NewNullLogger()).Identify(t.Context(), a.secret)
	require.True(t, api.HasCode(err, api.ErrorUnavailable), err)

	a.start(t, true)
	eventually(t, func(c *assert.CollectT) { assert.False(c, isOpen(local)) })
}

func TestEachOfAnObjectsRightsIsNeeded(t *testing.T) {
	caller := &Caller{rules: newRules(), token: "token"}
	caller.rules.namespaces["shop"] = grants{SubmitJob, ReadJob}
	require.NoError(t, caller.RequireRights(t.Context(), "shop", api.Rights{Capabilities: []string{"read-job"}}))
	for missing, rights := range map[string]api.Rights{
		"scale-job":   {Capabilities: []string{"read-job", "scale-job"}},
		"node:read":   {Nodes: true},
		"host volume": {Volumes: []api.Volume{{Type: "host", Source: "data"}}},
	} {
		require.ErrorContains(t, caller.RequireRights(t.Context(), "shop", rights), missing)
	}
}
