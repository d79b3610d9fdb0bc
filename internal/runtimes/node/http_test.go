package node

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

func TestPassesOnAFetchedReply(t *testing.T) {
	text := strings.Repeat("0123456789", 1000)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, text)
	require.NoError(t, zipper.Close())
	// One frame with one raw block, "hi". Only newer Nodes decode it.
	const zstd = "\x28\xb5\x2f\xfd\x20\x02\x11\x00\x00hi"
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		coding := r.URL.Path[1:]
		body := map[string]string{"gzip": zipped.String(), "zstd": zstd, "other": "opaque"}[coding]
		w.Header().Set("Content-Encoding", coding)
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
		_, _ = io.WriteString(w, body)
	}))
	defer upstream.Close()

	p, log := start(t, openHost(t, "UPSTREAM="+upstream.URL), "", tree{"function": `
		const cases = {
			whole: (r) => r,
			clone: (r) => r.clone(),
			wrapped: (r) => new Response(r.body, r),
			parts: (r) => ({ status: r.status, body: r.body, headers: Object.fromEntries(r.headers) }),
			bytes: async (r) => ({ body: await r.arrayBuffer(), headers: r.headers }),
			text: async (r) => ({ body: await r.text(), headers: Object.fromEntries(r.headers) }),
			rebuilt: async (r) => new Response(await r.text(), r),
			named: (r) => ({ body: r.body, headers: Object.fromEntries(["content-encoding", "content-length"].map((n) => [n, r.headers.get(n)])) }),
			piped: async (r, response) => { for (const [name, value] of r.headers) response.append(name, value); response.end(await r.text()); },
			short: (r) => ({ body: r.body, headers: { "Content-Length": 45 } }),
			empty: () => ({ headers: { "Content-Length": 45 } }),
			own: async (r) => new Response(require("zlib").gzipSync(await r.text()), { headers: { "Content-Encoding": "gzip" } }),
			look: (r) => r.headers.get("content-encoding"),
		};
		module.exports = async ({ request, response }) => cases[request.query.as](await fetch(process.env.UPSTREAM + request.path), response);`})
	c := runtimestest.Dial(t, p)
	for _, form := range []string{"whole", "clone", "wrapped", "parts", "bytes", "text", "rebuilt", "named", "piped"} {
		response, body := c.Call("/gzip?as="+form, "")
		require.Empty(t, response.Header.Get("Content-Encoding"), form)
		require.True(t, body == text, "%s: %d bytes", form, len(body))
	}
	response, body := c.Call("/other?as=whole", "")
	assert.Equal(t, "other opaque", response.Header.Get("Content-Encoding")+" "+body)
	assert.Equal(t, []string{"a=1", "b=2"}, response.Header["Set-Cookie"])
	response, body = c.Call("/zstd?as=whole", "")
	assert.Contains(t, []string{"zstd " + zstd, " hi"}, response.Header.Get("Content-Encoding")+" "+body)
	response, body = c.Call("/gzip?as=own", "")
	assert.Equal(t, "gzip \x1f\x8b", response.Header.Get("Content-Encoding")+" "+body[:2])
	_, body = c.Call("/gzip?as=look", "")
	assert.Equal(t, "gzip", body, "the handler sees what the server sent")

	_, body = c.Call("/gzip?as=empty", "")
	assert.Empty(t, body)

	// The head of a stream has gone before its length is known, so it can only be cut.
	c.Send("GET /gzip?as=short HTTP/1.1\r\nHost: test\r\n\r\n")
	_, err := io.ReadAll(c.Response().Body)
	assert.Error(t, err)
	log.Await(t, "Content-Length")
}

func TestRawBody(t *testing.T) {
	p, _ := start(t, openHost(t), "", tree{"function": `
		const cases = {
			both: async (request) => [request.rawBody?.toString(), await require("stream/consumers").text(request), request.body],
			raw: (request) => request.rawBody,
			size: async (request) => [request.rawBody?.length, (await Promise.all([request.bytes(), request.bytes()]))[1].length],
			echo: (request) => ({ status: 200, body: request }),
		};
		module.exports = ({ request }) => cases[request.path.slice(1)](request);`})
	c := runtimestest.Dial(t, p)
	for _, header := range []string{"Content-Type: application/xml", "Content-Type: multipart/form-data; boundary=a", "X-No-Type: 1"} {
		_, body := c.Call("/both", "<a/>", header)
		require.Equal(t, `["<a/>","<a/>",{}]`, body, header)
	}
	c.Send("POST /raw HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n<a\r\n2\r\n/>\r\n0\r\n\r\n")
	c.Expect(c.Response().Body, "<a/>")

	largest := strings.Repeat("\xff\x00", 1<<19)
	_, body := c.Call("/raw", largest)
	require.True(t, body == largest)
	_, body = c.Call("/size", largest)
	assert.Equal(t, "[1048576,1048576]", body)
	_, body = c.Call("/size", largest+"x")
	assert.Equal(t, "[null,1048577]", body)
	c.Send("POST /size HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n200000\r\n" + largest + largest + "\r\n0\r\n\r\n")
	c.Expect(c.Response().Body, "[null,2097152]")

	for _, unfinished := range []string{"Content-Length: 2000000\r\n\r\none", "Transfer-Encoding: chunked\r\n\r\n3\r\none\r\n"} {
		c := runtimestest.Dial(t, p)
		c.Send("POST /echo HTTP/1.1\r\nHost: test\r\n" + unfinished)
		c.Expect(c.Response().Body, "one")
	}

	c.Send("POST /raw HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\nhalf")
	require.NoError(t, c.Close())
	runtimestest.Await(t, c.Served)
}

func TestKeepsEveryQueryField(t *testing.T) {
	p, _ := start(t, openHost(t), "", tree{"function": `module.exports = ({ request }) => request.query.id.length`})
	_, body := runtimestest.Dial(t, p).Call("/?"+strings.Repeat("id=1&", 1500), "")
	assert.Equal(t, "1500", body)
}

func TestDropsNoPartOfAResult(t *testing.T) {
	p, _ := start(t, openHost(t), "", tree{"function": `
		const cases = {
			fields: () => ({ status: 404, error: "no such cart" }),
			bare: () => ({ status: 202 }),
			client: () => ({ status: 200, headers: {}, config: { token: "t" } }),
			error: () => Object.assign(new Error(), { status: 401, config: { token: "t" } }),
			blob: () => ({ body: new Blob(["a,b"], { type: "text/csv" }) }),
			typed: () => ({ body: new Blob(["a,b"], { type: "text/csv" }), headers: { "Content-Type": "a/b" } }),
			untyped: () => new Blob(["ab"]),
			query: () => new URLSearchParams({ a: "1 2" }),
			form: () => { const form = new FormData(); form.set("a", "b"); return form; },
		};
		module.exports = ({ request }) => cases[request.path.slice(1)]();`})
	c := runtimestest.Dial(t, p)
	for name, want := range map[string]string{
		"fields":  `404|application/json; charset=utf-8|{"status":404,"error":"no such cart"}`,
		"bare":    "202||",
		"client":  "200||",
		"error":   "401||",
		"blob":    "200|text/csv|a,b",
		"typed":   "200|a/b|a,b",
		"untyped": "200|application/octet-stream|ab",
		"query":   "200|application/x-www-form-urlencoded;charset=UTF-8|a=1+2",
	} {
		response, body := c.Call("/"+name, "")
		assert.Equal(t, want, strconv.Itoa(response.StatusCode)+"|"+response.Header.Get("Content-Type")+"|"+body, name)
	}
	response, body := c.Call("/form", "")
	form := http.Request{Method: http.MethodPost, Header: response.Header, Body: io.NopCloser(strings.NewReader(body))}
	assert.Equal(t, "b", form.PostFormValue("a"))
}

// curl calls any upload a form, and the fields of a large one take many times its size.
func TestParsesAFormOnlyIfItIsRead(t *testing.T) {
	p, _ := start(t, openHost(t), "", tree{"function": `
		const querystring = require("querystring"), { parse } = querystring;
		let parsed = 0;
		querystring.parse = (...args) => (parsed++, parse(...args));
		const cases = {
			raw: (request) => [request.rawBody.length, parsed],
			read: (request) => [request.body, request.body === request.body, parsed],
			set: (request) => ((request.body = "mine"), [request.body, parsed]),
		};
		module.exports = ({ request }) => cases[request.path.slice(1)](request);`})
	c := runtimestest.Dial(t, p)
	for _, step := range [][2]string{{"/raw", "[7,0]"}, {"/set", `["mine",0]`}, {"/read", `[{"a":["1","2"]},true,1]`}} {
		_, body := c.Call(step[0], "a=1&a=2", "Content-Type: application/x-www-form-urlencoded")
		assert.Equal(t, step[1], body)
	}
}

func TestKnowsTheCaller(t *testing.T) {
	p, _ := start(t, openHost(t), "", tree{"function": `module.exports = ({ request: r }) => {
		const { userId = "", file_name = "" } = { ...r.params };
		return r.query.old ? r.params.userid : [r.ip, r.protocol, r.get("host") === r.hostname && r.hostname, userId + "|" + file_name].join(" ");
	}`})
	runtimestest.RequireCallerIsKnown(t, p)
	_, body := runtimestest.Dial(t, p).Call("/?old=1", "", "X-Fission-Route-Params: userId=7")
	assert.Equal(t, "7", body, "lookups ignore case")
}
