package access

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const waitLimit = time.Minute

// agent is a lone Nomad server. Its client has a management token.
type agent struct {
	*nomad.Client
	dir    string
	ip     string
	secret string
	stop   func()
}

func startAgent(t *testing.T, acls bool) *agent {
	a := &agent{dir: t.TempDir(), secret: uuid.NewString()}
	// An address of its own keeps its ports free, across a restart too.
	a.ip = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(256), 1+rand.N(250))
	var err error
	a.Client, err = nomad.NewClient(&nomad.Config{Address: "http://" + a.ip + ":14646", SecretID: a.secret})
	require.NoError(t, err)
	a.start(t, acls)
	return a
}

// start begins with no data each time.
func (a *agent) start(t *testing.T, acls bool) {
	config := filepath.Join(a.dir, "nomad.hcl")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, `
data_dir             = %[1]q
bind_addr            = %[2]q
disable_update_check = true
advertise {
  http = %[2]q
  rpc  = %[2]q
  serf = %[2]q
}
ports {
  http = 14646
  rpc  = 14647
  serf = 14648
}
server {
  enabled          = true
  bootstrap_expect = 1
}
consul {
  address          = "unix://%[3]s/no-consul"
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
acl {
  enabled                  = %[4]t
  token_min_expiration_ttl = "1s"
}
`, t.TempDir(), a.ip, a.dir, acls), 0o600))
	cmd := exec.Command("nomad", "agent", "-config", config)
	cmd.Env, cmd.Stderr = []string{"HOME=" + a.dir}, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	a.stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() } // it may have been stopped already
	t.Cleanup(a.stop)
	eventually(t, func(t *assert.CollectT) {
		if _, _, err := a.Namespaces().Info("default", nil); err != nil {
			_, _, _ = a.ACLTokens().BootstrapOpts(a.secret, nil) // the next turn shows whether it worked
			t.Errorf("%v", err)
		}
	})
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, waitLimit, 100*time.Millisecond)
}

func (a *agent) policy(t *testing.T, name, rules string) string {
	_, err := a.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: name, Rules: rules}, nil)
	require.NoError(t, err, rules)
	return name
}

// token has the first policy directly, and the others through a role.
func (a *agent) token(t *testing.T, direct string, indirect ...string) *nomad.ACLToken {
	token := &nomad.ACLToken{Type: "client", Policies: []string{a.policy(t, uuid.NewString(), direct)}}
	for _, rules := range indirect {
		role, _, err := a.ACLRoles().Create(&nomad.ACLRole{
			Name: uuid.NewString(), Policies: []*nomad.ACLRolePolicyLink{{Name: a.policy(t, uuid.NewString(), rules)}},
		}, nil)
		require.NoError(t, err)
		token.Roles = append(token.Roles, &nomad.ACLTokenRoleLink{ID: role.ID})
	}
	token, _, err := a.ACLTokens().Create(token, nil)
	require.NoError(t, err)
	return token
}
