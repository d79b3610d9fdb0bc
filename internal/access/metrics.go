package access

import (
	"cmp"
	"net/http"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/jsonhttp"
)

// ProtectMetrics lets a scrape through only if its token may see every namespace, since metrics name all their functions.
func (g *Guard) ProtectMetrics(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.Identify(r.Context(), cmp.Or(r.Header.Get(api.TokenHeader), jsonhttp.Token(r)))
		if err == nil {
			err = caller.Require(api.AllNamespaces, ListJobs, ReadJob)
		}
		if err != nil {
			jsonhttp.WriteError(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}
