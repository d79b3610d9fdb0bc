package runtimes

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func binaryStart(t *testing.T, hold time.Duration, script string) (Process, *childLog) {
	t.Helper()
	f, log := childPackage(t, "", map[string]string{"function": script})
	p, err := (&binaryHost{env: []string{"PATH=" + os.Getenv("PATH")}, hold: hold}).Start(t.Context(), f)
	require.NoError(t, err)
	t.Cleanup(p.Stop)
	return p, log
}

func TestBinaryEnvironment(t *testing.T) {
	p, _ := binaryStart(t, time.Hour, "#!/usr/bin/env bash\nenv; cat")
	_, body := childDial(t, p).call("/a?b=1", "input", "X-Foo: $(id)", "Proxy: evil", "X_Fission_A: evil")
	for _, line := range []string{"HTTP_X-FOO=$(id)", "HTTP_X_FOO=$(id)", "REQUEST_METHOD=POST", "REQUEST_URI=/a?b=1", "CONTENT_LENGTH=5", "GREETING=hi", "input"} {
		require.Contains(t, strings.Split(body, "\n"), line)
	}
	require.NotContains(t, body, "evil")
}

func TestBinaryCompiledProgramEchoesLargeBody(t *testing.T) {
	path, err := exec.LookPath("cat")
	require.NoError(t, err)
	program, err := os.ReadFile(path)
	require.NoError(t, err)
	f, _ := childPackage(t, "", map[string]string{"cat": string(program)})
	host, err := Open(t.Context(), Config{Language: "binary"})
	require.NoError(t, err)
	p, err := host.Start(t.Context(), f)
	require.NoError(t, err)
	defer p.Stop()
	sent := strings.Repeat("0123456789", 400_000)
	_, body := childDial(t, p).call("/", sent)
	require.True(t, body == sent)
}

func TestBinaryQuickFailureKeepsTheConnection(t *testing.T) {
	p, log := binaryStart(t, time.Hour, "echo partial; echo why >&2; exit 3")
	c := childDial(t, p)
	for range 2 {
		response, body := c.call("/", strings.Repeat("unread", 200_000))
		require.Equal(t, 500, response.StatusCode)
		require.Equal(t, "Internal Server Error", body)
	}
	require.Contains(t, log.String(), "why\nbivy: function: exit status 3")
}

func TestBinaryStreamsThenAborts(t *testing.T) {
	p, _ := binaryStart(t, time.Millisecond, "read a; echo $a; read b; exit 1")
	c := childDial(t, p)
	c.send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 100\r\n\r\none\n")
	response := c.response()
	c.expect(response.Body, "one\n")
	c.send("two\n")
	_, err := io.ReadAll(response.Body)
	require.Error(t, err)
	childAwait(t, c.served)
}

func TestBinaryCallIsKilled(t *testing.T) {
	for name, end := range map[string]func(Process, *childCaller){
		"caller leaves":  func(_ Process, c *childCaller) { _ = c.Close() },
		"instance stops": func(p Process, _ *childCaller) { p.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			p, _ := binaryStart(t, time.Millisecond, "sleep 600 & echo $!; wait")
			c := childDial(t, p)
			c.send("GET / HTTP/1.1\r\nHost: test\r\n\r\n")
			pid, err := bufio.NewReader(c.response().Body).ReadString('\n')
			require.NoError(t, err)
			end(p, c)
			childAwait(t, c.served)
			childAwaitGone(t, pid)
		})
	}
}

func TestBinaryLoadErrors(t *testing.T) {
	for _, test := range []struct{ entrypoint, text, want string }{
		{"a", "if true; then\n", "a: "},
		{"a", "#!/usr/bin/env bash\necho\nfi\n", "a: line 3"},
		{"a", "#!/usr/bin/env no-such-thing\n", `needs the interpreter "no-such-thing"`},
		{"a", "#!/no/such\n", `needs the interpreter "/no/such"`},
		{"a", "MZ\x00\x00", "not a script, or a program for this node"},
		{"c", "", "not a file in the package"},
		{"../package.json", "", "outside the package"},
		{"", "", "set entrypoint"},
	} {
		f, _ := childPackage(t, test.entrypoint, map[string]string{"a": test.text, "b": ""})
		_, err := (&binaryHost{}).Start(t.Context(), f)
		require.ErrorContains(t, err, test.want)
		require.True(t, api.HasCode(err, api.ErrorLoadFailed))
	}
}
