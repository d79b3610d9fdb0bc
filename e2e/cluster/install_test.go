//go:build cluster && linux

package cluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/e2e/cluster/internal/site"
	"github.com/bivyfn/bivy/e2e/internal/harness"
	"github.com/bivyfn/bivy/internal/archive/s3test"
	"github.com/bivyfn/bivy/internal/install"
)

var installProject = map[string]string{
	"shop.bivy.hcl": `
environment "shop" {
  language  = "python"
  pool_size = 1
}
function "shop" {
  environment = "shop"
  source      = "./src"
  entrypoint  = "main.main"
  secrets     = { WORD = "shop/word#value" }
}
route "shop" {
  path     = "/shop"
  function = "shop"
}
watch "shop" {
  source   = "nomad"
  topic    = "Job"
  function = "shop"
}`,
	"src/main.py": "import os\ndef main():\n    print('the word is', os.environ['WORD'])\n    return os.environ['WORD']\n",
}

// developerPolicy is the example of docs/guides/cluster.md, for the default namespace.
const developerPolicy = `
namespace "default" {
  policy = "write"
  variables {
    path "shop/*" { capabilities = ["read"] }
  }
}`

type printedPlan struct {
	NomadPolicy  string     `json:"nomad_policy"`
	ConsulPolicy string     `json:"consul_policy"`
	Job          *nomad.Job `json:"job"`
}

// The upgrade that succeeds is in TestFailuresUnderLoad.
func TestInstallRevertRestoreAndUninstall(t *testing.T) {
	began := time.Now()
	step := func(what string) { t.Logf("%4.1f s: %s", time.Since(began).Seconds(), what) }
	s := site.Start(t, site.Options{MutualTLS: true})
	b := prepareBivy(t, s, "")
	var printed printedPlan
	require.NoError(t, json.Unmarshal([]byte(b.Operate(t, "install", "-dry-run", "-json", "-binary-url", b.BinaryURL).Stdout), &printed))
	require.Empty(t, installJobs(t, s), "a dry run changes nothing")

	tooMany := b.Operate(t, "install", "-binary-url", b.BinaryURL, "-count", "4")
	assert.Equal(t, 1, tooMany.Code)
	assert.Contains(t, tooMany.Stderr, "distinct_hosts")

	result := b.Install(t)
	require.True(t, result.Changed)
	require.Len(t, result.Routers, 2)
	require.Len(t, result.APIs, 2)
	installCheckCredentials(t, b, printed)
	step("installed")

	_, _, err := s.Nomad.Variables().Create(&nomad.Variable{Path: "shop/word", Items: nomad.VariableItems{"value": "open"}}, nil)
	require.NoError(t, err)
	developer := s.NewNomadToken(t, developerPolicy)
	applied := b.RunAs(t, developer, "apply", harness.Project(t, installProject))
	require.Zero(t, applied.Code, applied.Stdout+applied.Stderr)
	require.Equal(t, "open", b.Get(t, "/shop").Body)
	harness.Eventually(t, "the developer reads the log, without the secret", func() error {
		if logs := b.RunAs(t, developer, "logs", "shop"); !strings.Contains(logs.Stdout, "the word is [redacted]") {
			return errors.New(logs.Stdout + logs.Stderr)
		}
		return nil
	})
	_, _, err = s.Nomad.Jobs().Register(installIdleJob("watched"), nil)
	require.NoError(t, err)
	harness.Eventually(t, "the servers' token gets Nomad's events", func() error {
		watch, err := b.API(t, developer).Watches().Get(t.Context(), "shop")
		if err == nil && watch.Status.LastDelivery == nil {
			err = fmt.Errorf("the watch is %s, after %v", watch.Status.State, watch.Status.LastError)
		}
		return err
	})
	_, _, err = s.Nomad.Jobs().Deregister("watched", true, nil)
	require.NoError(t, err)
	step("built and called")

	servers := installServerIDs(t, b)
	require.False(t, b.Install(t).Changed)
	require.ElementsMatch(t, servers, installServerIDs(t, b))

	calls := installKeepCalling(t, b)
	good := b.ConfigFiles
	b.ConfigFiles = append(good[:2:2], harness.ConfigFile(t, "archives {\n s3 { bucket = \"missing\" }\n}"))
	failed := b.Operate(t, "install", "-binary-url", b.BinaryURL)
	assert.Equal(t, 1, failed.Code)
	assert.Contains(t, failed.Stderr, "gone back")
	assert.Contains(t, failed.Stderr, `"missing"`)
	harness.Eventually(t, "two servers run again", func() error {
		if n := len(b.Servers(t)); n != 2 {
			return fmt.Errorf("%d do", n)
		}
		return nil
	})
	b.ConfigFiles = good
	t.Logf("%d calls, of which none failed", calls())
	step("reverted")

	removed := harness.Run(t, harness.Command{Args: []string{"uninstall"}, Env: s.Env(s.NomadToken, s.ConsulToken)})
	require.Zero(t, removed.Code, removed.Stderr)
	installCheckNothingIsLeft(t, s)
	step("uninstalled")

	b.ConfigFiles = append(good, harness.ConfigFile(t, fmt.Sprintf("nomad { token = %q }\nconsul { token = %q }",
		s.NewNomadToken(t, printed.NomadPolicy), s.NewConsulToken(t, printed.ConsulPolicy))))
	b.Publish(t, "release.tar.gz", installRelease(t, b.NextBinary(t)))
	b.Install(t, "-count", "1")
	_, _, err = s.Nomad.ACLPolicies().Info(install.JobID, nil)
	assert.ErrorContains(t, err, "404", "with the operator's own tokens, install makes no policy")
	harness.Eventually(t, "the function is back", func() error { return installCall(b) })
	step("installed again")

	installCheckSnapshot(t, b, developer)
	step("restored")
}

// installCheckSnapshot loses every object and archive, and gets them back.
func installCheckSnapshot(t *testing.T, b *installation, developer string) {
	s, ctx, file := b.Site, t.Context(), filepath.Join(t.TempDir(), "bivy.snap")
	b.MustRun(t, "snapshot", "save", file)
	client := b.API(t, s.NomadToken)
	for _, kind := range []api.Kind{api.KindWatch, api.KindRoute, api.KindFunction, api.KindEnvironment} {
		require.NoError(t, client.Objects(kind).Delete(ctx, "shop"))
	}
	lost := 0
	for object := range s.S3.ListObjects(ctx, s3test.Bucket, minio.ListObjectsOptions{Recursive: true}) {
		require.NoError(t, object.Err)
		require.NoError(t, s.S3.RemoveObject(ctx, s3test.Bucket, object.Key, minio.RemoveObjectOptions{}))
		lost++
	}
	require.Positive(t, lost)

	assert.Contains(t, b.RunAs(t, developer, "snapshot", "restore", file).Stderr, "management")
	b.MustRun(t, "snapshot", "restore", file)
	harness.Eventually(t, "the restored function answers", func() error { return installCall(b) })
	// A server remembers small archives, but a save reads each from the bucket.
	b.MustRun(t, "snapshot", "save", file)
}

// installCheckCredentials requires the printed policies, and that the job shows no secret.
func installCheckCredentials(t *testing.T, b *installation, printed printedPlan) {
	s, q := b.Site, &nomad.QueryOptions{Namespace: install.Namespace}
	variable, _, err := s.Nomad.Variables().Read(install.VariablePath, q)
	require.NoError(t, err)
	var stored string
	for _, content := range variable.Items {
		stored += content + "\n"
	}
	secret := func(name string) string {
		_, rest, found := strings.Cut(stored, name+`="`)
		require.True(t, found, name)
		value, _, _ := strings.Cut(rest, `"`)
		return value
	}
	nomadToken, _, err := s.NomadAs(t, secret("NOMAD_TOKEN")).ACLTokens().Self(nil)
	require.NoError(t, err)
	require.Equal(t, []string{install.JobID}, nomadToken.Policies)
	nomadPolicy, _, err := s.Nomad.ACLPolicies().Info(install.JobID, nil)
	require.NoError(t, err)
	assert.Equal(t, printed.NomadPolicy, nomadPolicy.Rules)
	servers := s.NomadAs(t, nomadToken.SecretID)
	_, _, err = servers.Jobs().Register(installIdleJob("beside"), &nomad.WriteOptions{Namespace: install.Namespace})
	assert.ErrorContains(t, err, "403", "the servers can run nothing in their own namespace")
	for _, namespace := range []string{install.Namespace, api.DefaultNamespace} {
		_, err = servers.Raw().Query("/v1/var/"+install.VariablePath, &struct{}{}, &nomad.QueryOptions{Namespace: namespace})
		assert.ErrorContains(t, err, "403", "nor read the variables of jobs")
	}

	consulToken, _, err := s.ConsulAs(t, secret("CONSUL_HTTP_TOKEN")).ACL().TokenReadSelf(nil)
	require.NoError(t, err)
	require.Len(t, consulToken.Policies, 1)
	consulPolicy, _, err := s.Consul.ACL().PolicyRead(consulToken.Policies[0].ID, nil)
	require.NoError(t, err)
	assert.Equal(t, printed.ConsulPolicy, consulPolicy.Rules)

	job, _, err := s.Nomad.Jobs().Info(install.JobID, q)
	require.NoError(t, err)
	shown, err := json.Marshal(job)
	require.NoError(t, err)
	for _, text := range []string{nomadToken.SecretID, consulToken.SecretID, "PRIVATE KEY", "secret_key"} {
		assert.Contains(t, stored, text)
		assert.NotContains(t, string(shown), text)
	}
	for _, operators := range []string{s.NomadToken, s.ConsulToken} {
		assert.NotContains(t, stored+string(shown), operators)
	}
}

func installCheckNothingIsLeft(t *testing.T, s *site.Site) {
	assert.Empty(t, installJobs(t, s))
	_, _, err := s.Nomad.Namespaces().Info(install.Namespace, nil)
	assert.ErrorContains(t, err, "404")
	tokens, _, err := s.Nomad.ACLTokens().List(nil)
	require.NoError(t, err)
	for _, token := range tokens {
		assert.NotContains(t, token.Policies, install.JobID)
	}
	policies, _, err := s.Consul.ACL().PolicyList(nil)
	require.NoError(t, err)
	for _, policy := range policies {
		assert.NotEqual(t, install.JobID, policy.Name)
	}
	harness.Eventually(t, "the catalog has nothing of Bivy's", func() error {
		services, _, err := s.Consul.Catalog().Services(nil)
		for name := range services {
			if strings.HasPrefix(name, "bivy-") {
				return errors.New(name)
			}
		}
		return err
	})
}

func installIdleJob(id string) *nomad.Job {
	return nomad.NewBatchJob(id, id, "", 50).AddTaskGroup(nomad.NewTaskGroup("none", 0).AddTask(nomad.NewTask("none", "exec")))
}

func installJobs(t *testing.T, s *site.Site) map[string]bool {
	jobs, _, err := s.Nomad.Jobs().List(&nomad.QueryOptions{Namespace: nomad.AllNamespacesNamespace})
	require.NoError(t, err)
	ids := map[string]bool{}
	for _, job := range jobs {
		ids[job.ID] = true
	}
	return ids
}

func installServerIDs(t *testing.T, b *installation) (ids []string) {
	for _, a := range b.Servers(t) {
		ids = append(ids, a.ID)
	}
	require.Len(t, ids, 2)
	return ids
}

// installRelease packs a program as a release would be.
func installRelease(t *testing.T, program []byte) []byte {
	var packed bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	require.NoError(t, err)
	files := tar.NewWriter(zipped)
	require.NoError(t, files.WriteHeader(&tar.Header{Name: "bivy_linux/bivy", Mode: 0o755, Size: int64(len(program))}))
	_, err = files.Write(program)
	require.NoError(t, errors.Join(err, files.Close(), zipped.Close()))
	return packed.Bytes()
}

// installCall calls every router that the catalog has. As for a load balancer, one that has
// closed its port since the catalog was read is no failure, if another answers.
func installCall(b *installation) error {
	routers, err := b.URLs("bivy-router")
	for i, router := range routers {
		reply, failure := b.Fetch(router + "/shop")
		if errors.Is(failure, syscall.ECONNREFUSED) && err == nil && len(routers) > 1 {
			reply, failure = b.Fetch(routers[(i+1)%len(routers)] + "/shop")
		}
		if failure != nil || reply.Body != "open" {
			return errors.Join(fmt.Errorf("%s answered %d %q", router, reply.Status, reply.Body), failure)
		}
	}
	return err
}

// installKeepCalling calls until the result is called, which requires that none failed and counts the rounds.
func installKeepCalling(t *testing.T, b *installation) (stop func() int) {
	ctx, cancel := context.WithCancel(t.Context())
	done, rounds := make(chan error, 1), 0
	go func() {
		var err error
		for ; ctx.Err() == nil && err == nil; rounds++ {
			err = installCall(b)
			time.Sleep(50 * time.Millisecond)
		}
		done <- err
	}()
	return func() int {
		cancel()
		require.NoError(t, <-done)
		require.Positive(t, rounds)
		return rounds
	}
}
