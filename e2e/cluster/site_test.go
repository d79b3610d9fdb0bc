//go:build cluster && linux

package cluster

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/cluster/internal/site"
	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// siteProbe answers with the name of its node and the ID of its allocation.
const siteProbe = `
import flask, os
app = flask.Flask("probe")
app.get("/")(lambda: os.environ["NODE"] + " " + os.environ["NOMAD_ALLOC_ID"])
app.run("0.0.0.0", int(os.environ["PORT"]))`

const siteExecPort, siteDockerPort = "7001", "7002"

// TestSite checks the test ground itself, without Bivy.
func TestSite(t *testing.T) {
	began := time.Now()
	step := func(what string) { t.Logf("%4.1f s: %s", time.Since(began).Seconds(), what) }
	s := site.Start(t, site.Options{Docker: true})
	step("started")

	_, _, err := s.NomadAs(t, "").Jobs().List(nil)
	assert.ErrorContains(t, err, "403")
	_, err = s.ConsulAs(t, "").KV().Put(&consul.KVPair{Key: "kept"}, nil)
	assert.ErrorContains(t, err, "403")
	_, err = s.ConsulAs(t, s.NewConsulToken(t, `key "kept" { policy = "write" }`)).KV().Put(&consul.KVPair{Key: "kept"}, nil)
	require.NoError(t, err)

	siteRunProbe(t, s, "exec", siteExecPort, map[string]any{
		"command": "/bin/sh", "args": []string{"-ec", `node --version; go version; exec python3 -c "$0"`, siteProbe},
	})
	siteRunProbe(t, s, "docker", siteDockerPort, map[string]any{
		"image": s.Image(t), "network_mode": "host", "command": "sh", "args": []string{"-c", `exec python3 -c "$0"`, siteProbe},
	})
	killed, cut, spared := s.Nodes[0], s.Nodes[1], s.Nodes[2]
	siteAwaitProbe(t, killed, siteDockerPort)
	before := map[*site.Node]string{}
	for _, n := range s.Nodes {
		before[n] = siteAwaitProbe(t, n, siteExecPort)
	}
	step("tasks answer")

	killed.Kill(t)
	cut.Cut(t)
	assert.Empty(t, killed.Processes())
	for _, n := range []*site.Node{killed, cut} {
		_, err := net.DialTimeout("tcp", n.IP+":"+siteExecPort, 300*time.Millisecond)
		assert.Error(t, err, n.Name)
	}
	local, err := cut.Command("python3", "-c", "import urllib.request as r; print(r.urlopen('http://127.0.0.1:"+siteExecPort+"').read().decode(), end='')").CombinedOutput()
	require.NoError(t, err, "%s", local)
	assert.Equal(t, before[cut], string(local), "a task runs on while its node is cut off")
	killed.AwaitLost(t)
	cut.AwaitLost(t)
	step("lost")

	killed.Revive(t)
	step("revived")
	cut.Heal(t)
	step("healed")
	assert.NotEqual(t, before[killed], siteAwaitProbe(t, killed, siteExecPort))
	siteAwaitProbe(t, killed, siteDockerPort)
	siteAwaitProbe(t, cut, siteExecPort)
	step("tasks answer again")

	s.RestartConsul(t)
	step("Consul restarted")
	s.RestartNomadServer(t)
	step("Nomad restarted")
	kept, _, err := spared.Consul.KV().Get("kept", nil)
	require.NoError(t, err)
	assert.NotNil(t, kept)
	assert.Equal(t, before[spared], siteAwaitProbe(t, spared, siteExecPort), "no other node's fate touches a task")

	spared.Drain(t)
	spared.Undrain(t)
	assert.NotEqual(t, before[spared], siteAwaitProbe(t, spared, siteExecPort))
	step("drained and back")
}

// siteRunProbe runs the probe on every node that has the driver.
func siteRunProbe(t *testing.T, s *site.Site, driver, port string, config map[string]any) {
	t.Helper()
	task := &nomad.Task{Name: "probe", Driver: driver, Config: config, Env: map[string]string{"NODE": "${node.unique.name}", "PORT": port}}
	group := nomad.NewTaskGroup("probe", 1).AddTask(task)
	// A replacement may start while a lost task still has the port.
	group.RestartPolicy = &nomad.RestartPolicy{Attempts: new(100), Delay: new(time.Second)}
	if driver == "exec" {
		task.Env["PATH"], group.Volumes = s.TaskPath, map[string]*nomad.VolumeRequest{}
		for _, v := range s.SystemVolumes {
			group.Volumes[v.Name] = &nomad.VolumeRequest{Name: v.Name, Type: "host", Source: v.Name, ReadOnly: true}
			task.VolumeMounts = append(task.VolumeMounts, &nomad.VolumeMount{Volume: &v.Name, Destination: &v.Path})
		}
	}
	_, _, err := s.Nomad.Jobs().Register(nomad.NewSystemJob(driver, driver, "global", 50).AddTaskGroup(group), nil)
	require.NoError(t, err)
}

func siteAwaitProbe(t *testing.T, n *site.Node, port string) (answer string) {
	t.Helper()
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	harness.Eventually(t, fmt.Sprintf("the task on %s:%s answers", n.Name, port), func() error {
		resp, err := client.Get("http://" + n.IP + ":" + port)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(resp.Body)
		answer = string(body)
		return errors.Join(err, resp.Body.Close())
	})
	require.Contains(t, answer, n.Name+" ")
	return answer
}
