package python

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/textproto"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

func TestMultiprocessing(t *testing.T) {
	const code = `
import multiprocessing, os
def shout(word):
    return word + os.environ["MARK"]
def main(request):
    with multiprocessing.get_context(request.path[1:]).Pool(1) as pool:
        return pool.map_async(shout, "ab").get(60)
`
	h := openHost(t, false)
	for _, name := range []string{"main.py", "function"} {
		c := start(t, h, tree{name: code}, "", map[string]string{"MARK": "!"}).dial(t)
		for _, method := range []string{"spawn", "forkserver", "fork"} {
			assert.JSONEq(t, `["a!", "b!"]`, c.get("/"+method), name)
		}
	}
}

func TestLeavesAnnotationsAlone(t *testing.T) {
	// Python 3.14 works an annotation out only when it is asked for. Before that, it must be quoted.
	f := start(t, openHost(t, false), tree{"main.py": `
import functools, sys, typing
if typing.TYPE_CHECKING:
    from flask import Request
exec("def inner(request: %s): return request.path" % ("Request" if sys.version_info >= (3, 14) else "'Request'"))
@functools.wraps(inner)
def main(*args): return inner(*args)
`}, "", nil)
	assert.Equal(t, "/a", f.dial(t).get("/a"))
}

func TestShowsTheImportToWrite(t *testing.T) {
	h := openHost(t, false)
	for want, files := range map[string]tree{
		"write: from util import x":     {"main.py": "from .util import x"},
		"write: import util, more as m": {"main.py": "from . import (\n  util,\n  more as m,\n)"},
		"write: from util import y":     {"main.py": "import shop.cart", "shop/cart.py": "from ..util import y"},
	} {
		_, err := tryStart(t.Context(), h, write(t, files), "", nil)
		assert.ErrorContains(t, err, want)
	}
	f := start(t, h, tree{"main.py": "def main():\n  from .util import z"}, "", nil)
	f.dial(t).call("GET", "/", nil)
	f.stderr.Await(t, "write: from util import z")
}

// Flask is the reference for the stand-in.
func TestMultipart(t *testing.T) {
	withAndWithoutFlask(t, func(t *testing.T, h *host) {
		c := start(t, h, tree{"main.py": `
import hashlib
def main(request):
    if request.path == "/save":
        request.files["doc"].save("saved")
        return open("saved").read()
    files = [[f.filename, f.content_type, hashlib.sha256(f.read()).hexdigest()] for f in request.files.getlist("doc")]
    return [request.form.getlist("née"), files]
`}, "", nil).dial(t)
		const boundary, kind = "a=b", `multipart/form-data; boundary="a=b"`
		// The padding moves the awkward pieces across the parser's block edge, and past its memory limit.
		padding := rapid.OneOf(rapid.Just(0), rapid.IntRange(65200, 65600), rapid.Just(600_000))
		pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"\r\n", "\r", "\n", "--", "\r\n--a=c", "\xff\x00", "x"}), 0, 6)
		rapid.Check(t, func(t *rapid.T) {
			var body bytes.Buffer
			form := multipart.NewWriter(&body)
			require.NoError(t, form.SetBoundary(boundary))
			fields, files := rapid.SliceOfN(rapid.SampledFrom([]string{"", "文", "a\r\nb"}), 0, 2).Draw(t, "fields"), [][]string{}
			for _, value := range fields {
				require.NoError(t, form.WriteField("née", value))
			}
			for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"文.eml", "a; b.txt", ""}), 0, 2).Draw(t, "names") {
				data := strings.Repeat("p", padding.Draw(t, "padding")) + strings.Join(pieces.Draw(t, "pieces"), "") + "."
				part, err := form.CreatePart(textproto.MIMEHeader{
					"Content-Disposition": {`form-data; name="doc"; filename="` + name + `"`}, "Content-Type": {"message/rfc822"},
				})
				require.NoError(t, err)
				_, _ = io.WriteString(part, data)
				files = append(files, []string{name, "message/rfc822", fmt.Sprintf("%x", sha256.Sum256([]byte(data)))})
			}
			require.NoError(t, form.Close())
			want, _ := json.Marshal([]any{append([]string{}, fields...), files})
			_, got := c.call("POST", "/", &body, "Content-Type", kind)
			require.JSONEq(t, string(want), got)
		})

		const upload = "--a=b\r\nContent-Disposition: form-data; name=doc; filename=a\r\n\r\nwords\r\n--a=b--"
		_, got := c.call("POST", "/save", strings.NewReader(upload), "Content-Type", kind)
		assert.Equal(t, "words", got)
		for _, bad := range []string{upload[:len(upload)-10], "--a=b--", ""} {
			resp, _ := c.call("POST", "/save", strings.NewReader(bad), "Content-Type", kind)
			assert.Equal(t, 400, resp.StatusCode, bad)
		}
	})
}

func TestRefusesAFormOfTooManyParts(t *testing.T) {
	withAndWithoutFlask(t, func(t *testing.T, h *host) {
		c := start(t, h, tree{"main.py": "def main(request):\n    return str(len(request.files.getlist('a')))\n"}, "", nil).dial(t)
		for parts, status := range map[int]int{1000: 200, 1001: 413} {
			form := strings.Repeat("--b\r\nContent-Disposition: form-data; name=a; filename=a\r\n\r\n\r\n", parts) + "--b--\r\n"
			resp, _ := c.call("POST", "/", strings.NewReader(form), "Content-Type", "multipart/form-data; boundary=b")
			assert.Equal(t, status, resp.StatusCode, parts)
		}
	})
}

func TestChunkedBodyReachesAWSGIApplication(t *testing.T) {
	h := openHost(t, true)
	files := tree{"main.py": `
import flask
def strict(environ, start_response):
    start_response("200 OK", [])
    return [environ.get("HTTP_TRANSFER_ENCODING", ""), environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))]
app = flask.Flask(__name__)
app.post("/")(lambda: flask.request.stream.read(3))
`}
	c := start(t, h, files, "strict", nil).dial(t)
	for _, sent := range []string{"words", strings.Repeat("0123456789", 200_000)} {
		_, got := c.call("POST", "/", io.MultiReader(strings.NewReader(sent)))
		require.True(t, got == sent, "%d of %d bytes", len(got), len(sent))
	}

	// Flask needs no length, so it still gets the body as it comes.
	c = start(t, h, files, "app", nil).dial(t)
	_, err := io.WriteString(c, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n")
	require.NoError(t, err)
	line, err := c.Reader.ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, line, "200")
}

// The real urllib runs here as it does on macOS, but for the module that would crash a forked process.
func TestKeepsUrllibFromTheSystemOnMacOS(t *testing.T) {
	mac := write(t, tree{
		"sitecustomize.py": "import sys\nsys.platform = 'darwin'",
		"_scproxy.py":      "def _get_proxies(): raise SystemError('asked macOS')\n_get_proxy_settings = _get_proxies",
	})
	h := runtimestest.Open(t, Runtime, runtimestest.Config(t, "PYTHONPATH="+mac))
	files := tree{"function": `
from urllib.request import getproxies, proxy_bypass
def main(): return [getproxies().get("https"), bool(proxy_bypass("example.com"))]
`}
	for want, env := range map[string]map[string]string{
		`[null, false]`:       nil,
		`["http://p", false]`: {"https_proxy": "http://p"},
		`["http://p", true]`:  {"HTTPS_PROXY": "http://p", "NO_PROXY": "example.com"},
	} {
		assert.JSONEq(t, want, start(t, h, files, "", env).dial(t).get("/"))
	}
}

func TestSendsTrueHeaders(t *testing.T) {
	withAndWithoutFlask(t, func(t *testing.T, h *host) {
		f := start(t, h, tree{"main.py": `
import gzip
text = b"0123456789" * 1000
def main(request):
    return {
        "/fetched": (text, {"Content-Encoding": "gzip", "Content-Length": "45"}),
        "/unsized": (text, {"Content-Encoding": "gzip"}),
        "/long": (text, {"Content-Length": "45"}),
        "/own": (gzip.compress(text), {"Content-Encoding": "gzip"}),
        "/stream": (iter([b"a", text]), {"Content-Length": "45"}),
    }[request.path]
`}, "", nil)
		c := f.dial(t)
		for _, path := range []string{"/fetched", "/unsized", "/long"} {
			response, body := c.call("GET", path, nil)
			require.Empty(t, response.Header.Get("Content-Encoding"), path)
			require.Len(t, body, 10_000, path)
		}
		response, body := c.call("GET", "/own", nil)
		assert.Equal(t, "gzip \x1f\x8b", response.Header.Get("Content-Encoding")+" "+body[:2])
		_, err := io.ReadAll(c.send("GET", "/stream", nil).Body)
		require.Error(t, err)
		f.stderr.Await(t, "longer than its Content-Length")
	})
}
