// Package s3test runs SeaweedFS, a real S3-compatible server, for tests.
package s3test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"
)

// The server's one bucket, and the keys to it.
const (
	Bucket    = "bivy"
	AccessKey = "test-access"
	SecretKey = "test-secret"
)

// These ports lie above bivy dev's, and below those of outgoing connections.
const lowestPort, highestPort = 32000, 32767

var portFlags = []string{
	"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc",
}

// Server speaks plain HTTP on loopback.
type Server struct {
	Endpoint string
	Client   *minio.Client
}

// Start returns a server that has stored an object. It stops when the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	weed, err := exec.LookPath("weed")
	require.NoError(t, err, "run `make test-tools`, and put .tools/bin on the PATH")
	// Another process can take a port before SeaweedFS binds it.
	for range 3 {
		var s *Server
		if s, err = start(t, weed); err == nil {
			return s
		}
		t.Log(err)
	}
	t.Fatal("SeaweedFS did not start")
	return nil
}

// HCL returns the s3 block for the server.
func (s *Server) HCL() string {
	return fmt.Sprintf("s3 {\nendpoint = %q\nbucket = %q\naccess_key = %q\nsecret_key = %q\ninsecure = true\n}", s.Endpoint, Bucket, AccessKey, SecretKey)
}

func freePorts() (ports []int) {
	for _, offset := range rand.Perm(highestPort - lowestPort) {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", lowestPort+offset)); err == nil && l.Close() == nil {
			if ports = append(ports, lowestPort+offset); len(ports) == len(portFlags) {
				return ports
			}
		}
	}
	return nil
}

func start(t testing.TB, weed string) (*Server, error) {
	// t.TempDir's long names would overrun the limit on a Unix socket's path.
	dir, err := os.MkdirTemp("", "weed-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	identities := fmt.Sprintf(`{"identities": [{"name": "test", "actions": ["Admin"], "credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, AccessKey, SecretKey)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0", "-filer", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0",
		"-filer.localSocket=" + filepath.Join(dir, "filer.sock"), "-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
	}
	ports := freePorts()
	require.NotEmpty(t, ports, "too few free ports")
	for i, flag := range portFlags {
		args = append(args, fmt.Sprintf("-%s=%d", flag, ports[i]))
		if part, isGRPC := strings.CutSuffix(flag, ".port.grpc"); isGRPC {
			// No flag moves these sockets, and an early exit leaves none.
			t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, ports[i])) })
		}
	}
	s := &Server{Endpoint: fmt.Sprint("127.0.0.1:", ports[0])}
	s.Client, err = minio.New(s.Endpoint, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1", MaxRetries: 1})
	require.NoError(t, err)

	var output strings.Builder
	running, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(running, weed, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}, &output, &output
	cmd.SysProcAttr = endWithTests()
	exited := make(chan error, 1)
	go func() {
		// Linux sends the parent-death signal when the starting thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		exited <- cmd.Run()
		close(exited)
		kill()
	}()
	stop := func() error {
		kill()
		return <-exited
	}
	t.Cleanup(func() { _ = stop() }) // it reports the kill
	if err := s.awaitWritable(running); err != nil {
		err = errors.Join(err, stop())
		return nil, fmt.Errorf("starting SeaweedFS: %w\n%s", err, output.String()[max(0, output.Len()-4096):])
	}
	return s, nil
}

// awaitWritable waits for the volume server, which joins after the S3 port opens.
func (s *Server) awaitWritable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	defer cancel()
	for {
		made := s.Client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // fails once the bucket exists
		_, err := s.Client.PutObject(ctx, Bucket, "ready", strings.NewReader("ready"), 5, minio.PutObjectOptions{})
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(made, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
