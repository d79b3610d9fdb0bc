package runtimes

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const childPatience = 90 * time.Second

type childLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *childLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *childLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *childLog) await(t *testing.T, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(l.String(), text) }, childPatience, 5*time.Millisecond, text)
}

func childAwait(t *testing.T, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(childPatience):
		t.Fatal("timed out")
	}
}

// childAwaitGone counts a zombie as gone, since a container may have nothing to reap it.
func childAwaitGone(t *testing.T, pid string) {
	t.Helper()
	pid = strings.TrimSpace(pid)
	_, err := strconv.Atoi(pid)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z")
	}, childPatience, 5*time.Millisecond)
}

// childPackage writes a package. A sole file named "function" is the package itself.
func childPackage(t *testing.T, entrypoint string, files map[string]string) (Function, *childLog) {
	t.Helper()
	parent := t.TempDir()
	// A folder above the package must not affect it.
	require.NoError(t, os.WriteFile(filepath.Join(parent, "package.json"), []byte(`{"type":"module"}`), 0o644))
	path := filepath.Join(parent, "the package")
	require.NoError(t, os.Mkdir(path, 0o755))
	for name, text := range files {
		file := filepath.Join(path, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
	}
	if _, ok := files["function"]; ok {
		path = filepath.Join(path, "function")
	}
	log := &childLog{}
	return Function{
		Request: FunctionLoadRequest{FilePath: path, FunctionName: entrypoint},
		Env:     map[string]string{"GREETING": "hi"}, Stdout: log, Stderr: log,
	}, log
}

// childCaller is the router's end of a connection.
type childCaller struct {
	net.Conn
	t      *testing.T
	reader *bufio.Reader
	served chan struct{}
}

func childDial(t *testing.T, p Process) *childCaller {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = l.Close() }()
	conn, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(childPatience)))
	theirs, err := l.Accept()
	require.NoError(t, err)
	c := &childCaller{Conn: conn, t: t, reader: bufio.NewReader(conn), served: make(chan struct{})}
	go func() {
		defer close(c.served)
		p.Serve(theirs)
	}()
	return c
}

func (c *childCaller) send(text string) {
	_, err := io.WriteString(c, text)
	require.NoError(c.t, err)
}

func (c *childCaller) response() *http.Response {
	response, err := http.ReadResponse(c.reader, nil)
	require.NoError(c.t, err)
	return response
}

func (c *childCaller) expect(body io.Reader, want string) {
	got := make([]byte, len(want))
	_, err := io.ReadFull(body, got)
	require.NoError(c.t, err)
	require.Equal(c.t, want, string(got))
}

func (c *childCaller) call(target, body string, headers ...string) (*http.Response, string) {
	headers = append(headers, "Host: test", "Content-Length: "+strconv.Itoa(len(body)))
	var sending sync.WaitGroup
	sending.Go(func() {
		_, _ = io.WriteString(c, "POST "+target+" HTTP/1.1\r\n"+strings.Join(headers, "\r\n")+"\r\n\r\n"+body)
	})
	defer sending.Wait()
	response := c.response()
	text, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	return response, string(text)
}

func TestChildTakesItsGroupWithIt(t *testing.T) {
	var out childLog
	cmd := exec.Command("sh", "-c", "sleep 600 & echo $!; exit 3")
	cmd.Stdout = &out
	c, err := startChild(cmd)
	require.NoError(t, err)
	childAwait(t, c.Done())
	require.EqualError(t, c.Err(), "exit status 3")
	childAwaitGone(t, out.String())
	c.Stop()
}

func TestChildStop(t *testing.T) {
	c, err := startChild(exec.Command("sleep", "600"))
	require.NoError(t, err)
	require.NoError(t, c.Err())
	c.Stop()
	require.ErrorContains(t, c.Err(), "killed")

	_, err = startChild(exec.Command(filepath.Join(t.TempDir(), "missing")))
	require.ErrorIs(t, err, os.ErrNotExist)
}
