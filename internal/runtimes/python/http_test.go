package python

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

const handlers = `
import asyncio, hashlib, sys, threading
release, meeting = threading.Event(), threading.Barrier(4)

def events():
    yield "first\n"
    release.wait()
    yield b"second\n"

def broken():
    yield "some"
    raise ValueError("midway")

def endless():
    try:
        while True:
            yield "x" * 1000
    finally:
        print("generator closed")

async def later(r):
    await asyncio.sleep(0)
    return r.method

async def ticks():
    for tick in "ab":
        yield tick

def digest(r):
    h = hashlib.sha256()
    while block := r.stream.read(5000):
        h.update(block)
    return h.hexdigest()

def main(r):
    return {
        "text": lambda: "héllo",
        "bytes": lambda: b"\x00\x01",
        "dict": lambda: {"a": 1},
        "list": lambda: [1],
        "none": lambda: None,
        "status": lambda: ("made", 201),
        "headers": lambda: ("csv", {"Content-Type": "text/csv"}),
        "204": lambda: ("dropped", 204),
        "304": lambda: ("dropped", 304),
        "async": lambda: later(r),
        "ticks": ticks,
        "raise": lambda: 1 / 0,
        "exit": sys.exit,
        "object": object,
        "newline": lambda: ("", {"X-A": "a\r\nX-B: b"}),
        "echo": lambda: [r.method, r.path, r.args.getlist("q"), r.get_json(), dict(r.headers).get("X-Fission-Params-User-Id"), r.headers.get("x-fission-function-name")],
        "form": lambda: r.form["name"],
        "digest": lambda: digest(r),
        "events": events,
        "release": release.set,
        "broken": broken,
        "endless": endless,
        "meet": lambda: str(meeting.wait() >= 0),
    }[r.path.split("/")[1]]()
`

func TestHTTP(t *testing.T) {
	withAndWithoutFlask(t, func(t *testing.T, h *host) {
		f := start(t, h, tree{"main.py": handlers}, "", nil)
		for name, test := range map[string]func(*testing.T, *function){
			"responses":   testResponses,
			"requests":    testRequests,
			"bodies":      testBodies,
			"streams":     testStreams,
			"connections": testConnections,
		} {
			t.Run(name, func(t *testing.T) { test(t, f) })
		}
	})
}

func testResponses(t *testing.T, f *function) {
	const html, failure = "text/html; charset=utf-8", "Internal Server Error\n"
	// One connection, so that a framing mistake spoils the next answer.
	c := f.dial(t)
	for _, want := range []struct {
		method, path      string
		status            int
		contentType, body string
	}{
		{"GET", "/text", 200, html, "héllo"},
		{"HEAD", "/text", 200, html, ""},
		{"HEAD", "/endless", 200, html, ""},
		{"HEAD", "/raise", 500, "text/plain", ""},
		{"PATCH", "/bytes", 200, html, "\x00\x01"},
		{"GET", "/dict", 200, "application/json", "{\"a\":1}\n"},
		{"GET", "/list", 200, "application/json", "[1]\n"},
		{"GET", "/none", 200, html, ""},
		{"GET", "/status", 201, html, "made"},
		{"GET", "/headers", 200, "text/csv", "csv"},
		{"GET", "/204", 204, "", ""},
		{"GET", "/304", 304, "", ""},
		{"GET", "/raise", 500, "text/plain", failure},
		{"GET", "/exit", 500, "text/plain", failure},
		{"GET", "/object", 500, "text/plain", failure},
		{"GET", "/newline", 500, "text/plain", failure},
		{"GET", "/ticks", 200, html, "ab"},
		{"PUT", "/async", 200, html, "PUT"},
	} {
		resp, body := c.call(want.method, want.path, nil)
		assert.Equal(t, want.status, resp.StatusCode, want.path)
		assert.Equal(t, want.body, body, want.path)
		if want.contentType != "" {
			assert.Equal(t, want.contentType, resp.Header.Get("Content-Type"), want.path)
		}
	}
	resp, _ := c.call("HEAD", "/text", nil)
	assert.EqualValues(t, len("héllo"), resp.ContentLength)
	f.stderr.Await(t, "ZeroDivisionError")
	assert.Contains(t, f.stderr.String(), `File "main.py"`)
	assert.NotContains(t, f.stderr.String(), "bivy_")
}

func testRequests(t *testing.T, f *function) {
	c := f.dial(t)
	_, body := c.call("POST", "/echo/caf%C3%A9?q=1&q=a+b", strings.NewReader(`{"n":1}`),
		"Content-Type", "application/json", "X-Fission-Params-user_id", "7",
		"X-Fission-Function-Name", "real", "X_Fission_Function_Name", "other")
	assert.JSONEq(t, `["POST", "/echo/café", ["1", "a b"], {"n": 1}, "7", "real"]`, body)

	resp, _ := c.call("POST", "/echo", strings.NewReader("{"), "Content-Type", "application/json")
	assert.Equal(t, 400, resp.StatusCode)
	resp, _ = c.call("POST", "/form", nil)
	assert.Equal(t, 400, resp.StatusCode)
	_, body = c.call("POST", "/form", strings.NewReader("name=a%26b"), "Content-Type", "application/x-www-form-urlencoded")
	assert.Equal(t, "a&b", body)

	_, err := io.WriteString(c, "nonsense\r\n")
	require.NoError(t, err)
	line, err := c.Reader.ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, line, "400")
}

// testBodies sends random bodies, whole or in random chunks, to handlers that read or ignore them.
func testBodies(t *testing.T, f *function) {
	c := f.dial(t)
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	for range 60 {
		data := make([]byte, random.IntN(1<<random.IntN(21)))
		_, _ = source.Read(data)
		var body io.Reader = strings.NewReader(string(data))
		if random.IntN(2) == 0 {
			var chunks []io.Reader
			for rest := string(data); rest != ""; {
				n := 1 + random.IntN(len(rest))
				chunks, rest = append(chunks, strings.NewReader(rest[:n])), rest[n:]
			}
			body = io.MultiReader(chunks...)
		}
		path, want := "/digest", fmt.Sprintf("%x", sha256.Sum256(data))
		if random.IntN(3) == 0 {
			path, want = "/text", "héllo"
		}
		_, got := c.call("POST", path, body)
		require.Equal(t, want, got)
	}

	_, err := io.WriteString(c, "POST /digest HTTP/1.1\r\nContent-Length: 9\r\n\r\nshort")
	require.NoError(t, err)
	require.NoError(t, c.Conn.(*net.TCPConn).CloseWrite())
	answer, _ := io.ReadAll(c.Reader)
	assert.NotContains(t, string(answer), "200 OK", "a cut body must not pass for a whole one")
}

func testStreams(t *testing.T, f *function) {
	c := f.dial(t)
	events := bufio.NewReader(c.send("GET", "/events", nil).Body)
	first, err := events.ReadString('\n')
	require.NoError(t, err)
	f.dial(t).get("/release")
	rest, err := io.ReadAll(events)
	require.NoError(t, err)
	assert.Equal(t, "first\nsecond\n", first+string(rest))

	_, err = io.ReadAll(c.send("GET", "/broken", nil).Body)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	f.stderr.Await(t, "ValueError: midway")

	c = f.dial(t)
	c.send("GET", "/endless", nil)
	require.NoError(t, c.Close())
	runtimestest.Await(t, c.Served)
	f.stdout.Await(t, "generator closed")
}

func testConnections(t *testing.T, f *function) {
	// The calls wait for one another, so each needs a thread. The second round reuses them.
	for range 2 {
		clients := []*client{f.dial(t), f.dial(t), f.dial(t)}
		for _, c := range clients {
			_, err := io.WriteString(c, "GET /meet HTTP/1.1\r\nConnection: close\r\n\r\n")
			require.NoError(t, err)
		}
		last := f.dial(t)
		assert.Equal(t, "True", last.get("/meet"))
		for _, c := range clients {
			answer, err := io.ReadAll(c)
			require.NoError(t, err)
			assert.Contains(t, string(answer), "True")
			runtimestest.Await(t, c.Served)
		}
		select {
		case <-last.Served:
			t.Fatal("Serve returned while its connection was open")
		default:
		}
		require.NoError(t, last.Close())
		runtimestest.Await(t, last.Served)
	}
}

func TestFlask(t *testing.T) {
	h := openHost(t, true)
	f := start(t, h, tree{"templates/page.html": "<{{ name }}>", "main.py": `
from flask import *
def main():
    current_app.logger.info("saw %s", request.path)
    if request.path == "/abort":
        abort(403)
    if request.path == "/stream":
        return Response(stream_with_context(request.path for _ in range(2)))
    if request.path == "/async":
        return later()
    return render_template("page.html", name=request.args["name"])
async def later():
    return jsonify(request.path)
`}, "", nil)
	c := f.dial(t)
	assert.Equal(t, "/stream/stream", c.get("/stream"))
	assert.Equal(t, "<x>", c.get("/?name=x"))
	assert.JSONEq(t, `"/async"`, c.get("/async"))
	resp, _ := c.call("GET", "/abort", nil)
	assert.Equal(t, 403, resp.StatusCode)
	f.stderr.Await(t, "saw /abort")
	assert.NotContains(t, f.stderr.String(), "Traceback")

	app := start(t, h, tree{"shop.py": `
import flask
app = flask.Flask(__name__)
@app.get("/carts/<id>")
def cart(id):
    return flask.url_for("cart", id=id, _external=True)
`}, "shop.app", nil)
	assert.Equal(t, "http://example.test/carts/7", app.dial(t).get("/carts/7"))
}

func TestWSGI(t *testing.T) {
	f := start(t, openHost(t, false), tree{"main.py": `
from wsgiref.validate import validator
def app(environ, start_response):
    write = start_response("200 OK", [("Content-Type", "text/plain")])
    write(environ["PATH_INFO"].encode())
    return [environ["wsgi.input"].readline()]
checked = validator(app)
def main(environ, start_response):
    return checked(environ, start_response)
`}, "", nil)
	c := f.dial(t)
	for range 2 {
		_, body := c.call("POST", "/a", strings.NewReader("one\ntwo\n"))
		assert.Equal(t, "/aone\n", body)
	}
}
