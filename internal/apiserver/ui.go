package apiserver

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/julienschmidt/httprouter"

	"github.com/bivyfn/bivy/api"
)

//go:embed ui
var dashboardFiles embed.FS

// dashboardPolicy lets the page load only its own files, and makes the browser refuse to parse any string as markup.
const dashboardPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// The system's own table of types may be wrong, and a browser runs no module that has the wrong one.
var dashboardTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// addDashboard serves files that are the same for everyone. So unlike endpoints they need no token, and other sites may link to them.
func (s *server) addDashboard(mux *httprouter.Router) {
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		mux.Handler(method, "/", http.RedirectHandler("/ui/", http.StatusFound))
		mux.Handler(method, "/ui", http.RedirectHandler("/ui/", http.StatusFound))
		mux.Handle(method, "/ui/*file", s.serveDashboard)
	}
}

func (s *server) serveDashboard(w http.ResponseWriter, r *http.Request, params httprouter.Params) {
	header := w.Header()
	header.Set("X-Content-Type-Options", "nosniff")
	if err := s.checkHost(r); err != nil {
		refuse(w, err)
		return
	}
	name := cmp.Or(strings.TrimPrefix(params.ByName("file"), "/"), "index.html")
	content, err := dashboardFiles.ReadFile("ui/" + name)
	if err != nil {
		refuse(w, api.Errorf(api.ErrorNotFound, "the dashboard has no file %.200q; it starts at /ui/", name))
		return
	}
	header.Set("Content-Type", dashboardTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", dashboardPolicy)
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
