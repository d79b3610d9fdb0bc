//go:build bench && linux

package bench

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// plainJob is the baseline: a raw_exec job that serves one function from a file already on the node.
type plainJob struct {
	client  *nomad.Client
	job     *nomad.Job
	address string
}

func newPlainJob(t *testing.T, client *nomad.Client, l coldLanguage, name string) plainJob {
	interpreter, err := exec.LookPath(filepath.Join(harness.Root(t), ".tools", "bin", l.interpreter))
	if err != nil {
		interpreter, err = exec.LookPath(l.interpreter)
	}
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), l.file)
	require.NoError(t, os.WriteFile(file, []byte(l.source(name)+l.server), 0o644))
	// Ports below the ephemeral and Nomad's dynamic ranges are not taken while the job starts.
	var address string
	for address == "" {
		plainPort++
		require.Less(t, plainPort, 20000, "no port is free")
		if listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", plainPort)); err == nil {
			address = listener.Addr().String()
			require.NoError(t, listener.Close())
		}
	}
	task := nomad.NewTask("serve", "raw_exec").SetConfig("command", interpreter).SetConfig("args", []string{file})
	task.Env = map[string]string{"PORT": fmt.Sprint(plainPort)}
	task.Resources = &nomad.Resources{CPU: new(20), MemoryMB: new(128)}
	job := nomad.NewServiceJob(name, name, "global", 50).AddDatacenter("*").AddTaskGroup(nomad.NewTaskGroup("serve", 1).AddTask(task))
	return plainJob{client, job, address}
}

var plainPort = 17000

// start submits the job, and returns the time to its first answer.
func (j plainJob) start(pollEvery time.Duration) (time.Duration, error) {
	client := http.Client{Timeout: harness.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	began := time.Now()
	if _, _, err := j.client.Jobs().Register(j.job, nil); err != nil {
		return 0, err
	}
	for ; time.Since(began) < harness.Patience; time.Sleep(pollEvery) {
		reply, err := client.Get("http://" + j.address)
		if err != nil {
			continue
		}
		body, err := io.ReadAll(reply.Body)
		if string(body) != *j.job.ID+" 1" {
			err = fmt.Errorf("%s answered %q", *j.job.ID, body)
		}
		return time.Since(began), errors.Join(err, reply.Body.Close())
	}
	return 0, fmt.Errorf("%s never answered", *j.job.ID)
}

// stopPlainJobs returns once Nomad has ended the jobs' tasks.
func stopPlainJobs(t *testing.T, jobs ...plainJob) {
	for _, j := range jobs {
		_, _, err := j.client.Jobs().Deregister(*j.job.ID, true, nil)
		require.NoError(t, err)
	}
	for _, j := range jobs {
		harness.Eventually(t, *j.job.ID+" stops", func() error {
			conn, err := net.Dial("tcp", j.address)
			if err != nil {
				return nil
			}
			return errors.Join(errors.New("it still listens"), conn.Close())
		})
	}
}
